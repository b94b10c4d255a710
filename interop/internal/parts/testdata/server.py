"""A server on the Python SDK.

With --json it sends nothing until a call has ended. With --stateless it keeps no sessions.
"""

import os
import sys

import anyio
from mcp.server.fastmcp import Context, FastMCP
from pydantic import AnyUrl

server = FastMCP(
    "interop",
    host="127.0.0.1",
    port=int(os.environ["PORT"]),
    json_response="--json" in sys.argv,
    stateless_http="--stateless" in sys.argv,
)


@server.tool()
async def work(key: str, ctx: Context, hold: bool = False) -> str:
    """Adds key to the file RUNS. A held call reports progress, and lasts until the file RELEASE exists."""
    with open(os.environ["RUNS"], "a") as runs:
        runs.write(key + "\n")
    if hold:
        await ctx.report_progress(1)
    while hold and not os.path.exists(os.environ["RELEASE"]):
        await anyio.sleep(0.01)
    return key


@server.tool()
async def announce(key: str, ctx: Context) -> str:
    """Says on the listening stream that the resource key was updated."""
    await ctx.session.send_resource_updated(AnyUrl(key))
    return key


server.run("streamable-http")
