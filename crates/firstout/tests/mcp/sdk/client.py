"""Usage: python client.py CALLS COMMAND...

Prints all that the Python SDK learns from a server, as JSON. It tries the newer era first.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel


def plain(model: BaseModel | None) -> Any:
    return model and model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def attempt(request: Awaitable[BaseModel]) -> Any:
    try:
        return plain(await request)
    except MCPError as error:
        return {"code": error.code}


async def subscribe(client: Client, stack: AsyncExitStack) -> BaseModel:
    return (await stack.enter_async_context(client.listen(tools_list_changed=True))).honored


async def main(calls: str, command: str, *args: str) -> None:
    async with Client(StdioServerParameters(command=command, args=list(args))) as client, AsyncExitStack() as stack:
        seen = {
            "version": client.protocol_version,
            "capabilities": plain(client.server_capabilities),
            "server": plain(client.server_info),
            "instructions": client.instructions,
        }
        if client.protocol_version >= "2026-07-28":
            seen["honored"] = await attempt(subscribe(client, stack))
        seen["listTools"] = await attempt(client.list_tools())
        seen["listPrompts"] = await attempt(client.list_prompts())
        seen["listResources"] = await attempt(client.list_resources())
        seen["listResourceTemplates"] = await attempt(client.list_resource_templates())
        seen["calls"] = [await attempt(client.call_tool(**call)) for call in json.loads(calls)]
        print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
