// Runs server-everything with the two tools of server.py added: none of its own
// tells how often it ran. It is given to Node as text, so that its imports resolve
// in the working directory.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { z } from "zod";

const { RUNS, RELEASE } = process.env;
const config = { inputSchema: { key: z.string(), hold: z.boolean().optional() } };
const result = (text) => ({ content: [{ type: "text", text }] });

const connect = McpServer.prototype.connect;
McpServer.prototype.connect = function (transport) {
  this.registerTool("work", config, async ({ key, hold }, { _meta, sendNotification }) => {
    appendFileSync(RUNS, key + "\n");
    if (hold) {
      await sendNotification({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress: 1 } });
    }
    while (hold && !existsSync(RELEASE)) await setTimeout(10);
    return result(key);
  });
  this.registerTool("announce", config, async ({ key }) => {
    // After the result, so that a stream that resumes from it has nothing to replay.
    setTimeout(50).then(() => this.server.sendResourceUpdated({ uri: key })).catch(console.error);
    return result(key);
  });
  return connect.call(this, transport);
};

await import("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
