"""Plays the part that proxy_test.go describes, with Python's "mcp" or "openai-agents"."""

import asyncio
import json
import logging
import sys
from contextlib import asynccontextmanager

logging.basicConfig(level=logging.WARNING)


@asynccontextmanager
async def connect_mcp(url):
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async with streamable_http_client(url) as (read, write, _), ClientSession(read, write) as session:
        await session.initialize()
        yield session


@asynccontextmanager
async def connect_agents(url):
    # Its own time limit is off, so that a hang shows as one.
    async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=None) as server:
        yield server


async def call(client, key, limit):
    try:
        async with asyncio.timeout(limit):
            result = await client.call_tool("work", {"key": key})
        return "ok" if result.content[0].text == key else "wrong result"
    except TimeoutError:
        return "hang"
    except Exception as error:
        return f"error: {error}"


async def play(connect, url, limit, report):
    async with asyncio.timeout(4 * limit), connect(url) as client:
        # The SDK only queues notifications/initialized. This waits for what becomes of it.
        await client.list_tools()
        report("ok")
        await asyncio.to_thread(sys.stdin.readline)
        report(await call(client, "first", limit))
        report(await call(client, "second", limit))


connect = connect_mcp
if sys.argv[1] == "openai-agents":
    from agents.mcp import MCPServerStreamableHttp

    connect = connect_agents

while line := sys.stdin.readline():
    url, limit = line.split()
    try:
        asyncio.run(play(connect, url, float(limit), lambda step: print(json.dumps(step), flush=True)))
    except BaseException as error:  # A session that dies cancels the task that uses it.
        print(f"the session ended: {error!r}", file=sys.stderr)
    print(json.dumps("end"), flush=True)
