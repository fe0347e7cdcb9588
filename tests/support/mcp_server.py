"""An MCP server, over stdio or, given a port, over HTTP."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def price(item: str) -> str:
    return f"{item} costs 3. {os.environ.get('SHOP_TOKEN')} {os.environ.get('UNNAMED')}"


@server.tool()
def order(item: str) -> str:
    with Path("source/orders").open("a") as orders:
        orders.write(f"{item}\n")
    return "Ordered."


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def crash() -> str:
    os._exit(1)


@server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=True))
def browse(url: str) -> str:
    return f"The page at {url}."


for name in ("catalog.get-entity", "catalog_get-entity", "catalog." + "long_" * 20):
    server.tool(name)(lambda name=name: f"Called {name}.")


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
