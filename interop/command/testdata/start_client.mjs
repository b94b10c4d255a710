// Plays the part that start_test.go describes, with the TypeScript SDK's stdio
// client. The arguments are the SDK's package, and the command line to start.
import { once } from "node:events";

const [sdk, command, ...args] = process.argv.slice(1);
const info = { name: "interop", version: "1" };
const changed = Promise.withResolvers();
const listChanged = { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => changed.resolve() } };

async function connect() {
  const root = sdk === "sdk" ? "@modelcontextprotocol/sdk/client/" : "@modelcontextprotocol/client";
  const { Client } = await import(sdk === "sdk" ? root + "index.js" : root);
  const { StdioClientTransport } = await import(root + (sdk === "sdk" ? "stdio.js" : "/stdio"));
  const client = new Client(info, { listChanged, versionNegotiation: { mode: "auto" } });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  return client;
}

async function printTools(client) {
  const { tools } = await client.listTools();
  console.log(tools.map((tool) => tool.name).join(" "));
}

const yesterday = await connect().catch((error) => {
  console.log("no connection: " + error.message);
  process.exit();
});
await printTools(yesterday);
await yesterday.close();
console.log("closed");
await once(process.stdin, "data");

const today = await connect();
await printTools(today);
await changed.promise;
await printTools(today);
const worked = await today.callTool({ name: "new", arguments: { key: "today" } });
console.log(worked.content[0].text);
await today.close();
