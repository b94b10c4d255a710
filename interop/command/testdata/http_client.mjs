// Plays the part that proxy_test.go describes, with the TypeScript SDK.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const readLine = async () => (await lines.next()).value;
const report = (step) => console.log(JSON.stringify(step));

async function call(client, key, timeout) {
  try {
    const result = await client.callTool({ name: "work", arguments: { key } }, undefined, { timeout });
    return result.content[0].text === key ? "ok" : "wrong result";
  } catch (error) {
    return error.code === ErrorCode.RequestTimeout ? "hang" : `error: ${error.message}`;
  }
}

for (let line; (line = await readLine()); ) {
  const [url, limit] = line.split(" ");
  const client = new Client({ name: "interop", version: "1" });
  try {
    await client.connect(new StreamableHTTPClientTransport(new URL(url)));
    await client.listTools();
    report("ok");
    await readLine();
    report(await call(client, "first", limit * 1000));
    report(await call(client, "second", limit * 1000));
  } catch (error) {
    console.error("the session ended:", error.message);
  }
  await client.close();
  report("end");
}
