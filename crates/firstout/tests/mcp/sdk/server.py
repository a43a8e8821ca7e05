"""A server of the Python SDK. Unlike the reference servers, it takes subscriptions."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("adder", instructions="Adds numbers")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


server.run()
