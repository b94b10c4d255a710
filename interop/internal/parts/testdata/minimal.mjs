// A server on the TypeScript SDK, with one tool that takes 50 ms. With --stateless it
// keeps no sessions. It is given to Node as text, as everything.mjs is.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const { PORT, RUNS } = process.env;
const stateless = process.argv.includes("--stateless");
const sessions = new Map();

async function work({ key }) {
  appendFileSync(RUNS, key + "\n");
  await setTimeout(50);
  return { content: [{ type: "text", text: key }] };
}

async function newTransport() {
  const transport = new StreamableHTTPServerTransport({
    enableJsonResponse: true,
    sessionIdGenerator: stateless ? undefined : randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  const server = new McpServer({ name: "interop", version: "1" });
  server.registerTool("work", { inputSchema: { key: z.string() } }, work);
  await server.connect(transport);
  return transport;
}

createServer(async (req, res) => {
  console.log("request");
  const id = req.headers["mcp-session-id"];
  if (stateless && req.method !== "POST") {
    res.writeHead(405).end();
  } else if (id && !sessions.has(id)) {
    const error = { code: -32001, message: "Session not found" };
    res.writeHead(404, { "Content-Type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id: null, error }));
  } else {
    const transport = sessions.get(id) ?? (await newTransport());
    await transport.handleRequest(req, res);
  }
}).listen(PORT, "127.0.0.1");
