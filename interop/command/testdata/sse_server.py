"""A server on the Python SDK that speaks HTTP+SSE."""

import os

from mcp.server.fastmcp import Context, FastMCP
from mcp.types import SamplingMessage, TextContent

server = FastMCP("interop", host="127.0.0.1", port=int(os.environ["PORT"]))


@server.tool()
async def report(ctx: Context) -> str:
    """Reports progress."""
    await ctx.report_progress(1)
    return "completed"


@server.tool()
async def ask(prompt: str, ctx: Context) -> str:
    """Has the client sample, and returns the sample."""
    question = SamplingMessage(role="user", content=TextContent(type="text", text=prompt))
    sample = await ctx.session.create_message([question], max_tokens=1)
    return sample.content.text


server.run("sse")
