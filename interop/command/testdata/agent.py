"""Calls the tool "work" through openai-agents, with its default timeout, until a call succeeds.

That is what its model does when it is told that a call has failed.
"""

import asyncio
import json
import sys

from agents.mcp import MCPServer, MCPServerStdio, MCPServerStreamableHttp

MAX_CALLS = 10


def connect(argv: list[str]) -> MCPServer:
    if len(argv) == 1:
        return MCPServerStreamableHttp({"url": argv[0]})
    return MCPServerStdio({"command": argv[0], "args": argv[1:]})


async def main() -> None:
    async with connect(sys.argv[1:]) as server:
        await server.list_tools()
        print("listed", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        errors: list[str] = []
        for _ in range(MAX_CALLS):
            try:
                await server.call_tool("work", {"key": "charge"})
                break
            except Exception as error:
                errors.append(str(error))
        print(json.dumps(errors), flush=True)
        await asyncio.to_thread(sys.stdin.readline)


asyncio.run(main())
