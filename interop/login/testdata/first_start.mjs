// Plays a host's first start with the TypeScript SDK's stdio client. The arguments
// are the SDK's package, and the command line to start. It prints the tools that it
// has at first, those that it has after list_changed, and the result of a call.
const [sdk, command, ...args] = process.argv.slice(1);
const info = { name: "interop", version: "1" };
const { promise: changed, resolve } = Promise.withResolvers();

let client, Transport;
if (sdk === "sdk") {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { ToolListChangedNotificationSchema } = await import("@modelcontextprotocol/sdk/types.js");
  Transport = (await import("@modelcontextprotocol/sdk/client/stdio.js")).StdioClientTransport;
  client = new Client(info);
  client.setNotificationHandler(ToolListChangedNotificationSchema, resolve);
} else {
  const { Client } = await import("@modelcontextprotocol/client");
  Transport = (await import("@modelcontextprotocol/client/stdio")).StdioClientTransport;
  client = new Client(info, { versionNegotiation: { mode: "auto" } });
  client.setNotificationHandler("notifications/tools/list_changed", resolve);
}
const printTools = async () => console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));

await client.connect(new Transport({ command, args, env: process.env }));
await printTools();
await changed;
await printTools();
console.log((await client.callTool({ name: "work", arguments: {} })).content[0].text);
await client.close();
