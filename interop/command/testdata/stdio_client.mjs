// Plays the part that stdio_test.go describes, with the TypeScript SDK's stdio
// client. The arguments are the SDK's package, and the command line to start.
import { once } from "node:events";

const [sdk, command, ...args] = process.argv.slice(1);
const info = { name: "interop", version: "1" };
const capabilities = { sampling: {} };
const sample = ({ params }) => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: "sampled " + params.messages[0].content.text },
});

let client, Transport, callTool;
if (sdk === "sdk") {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { CreateMessageRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
  Transport = (await import("@modelcontextprotocol/sdk/client/stdio.js")).StdioClientTransport;
  client = new Client(info, { capabilities });
  client.setRequestHandler(CreateMessageRequestSchema, sample);
  callTool = (params, options) => client.callTool(params, undefined, options);
} else {
  const { Client } = await import("@modelcontextprotocol/client");
  Transport = (await import("@modelcontextprotocol/client/stdio")).StdioClientTransport;
  client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("sampling/createMessage", sample);
  callTool = (params, options) => client.callTool(params, options);
}
await client.connect(new Transport({ command, args }));

const asked = await callTool({ name: "ask", arguments: { key: "asked" } }, { onprogress() {} });
console.log(asked.content[0].text);

const held = new AbortController();
await callTool({ name: "hold", arguments: { key: "held" } }, { signal: held.signal, onprogress: () => held.abort() }).catch(() => {});
console.log(held.signal.aborted ? "cancelled" : "not cancelled");
await once(process.stdin, "data");

await client.listTools();
const worked = await callTool({ name: "work", arguments: { key: "after" } });
console.log(worked.content[0].text);
await client.close();
console.log("closed");
