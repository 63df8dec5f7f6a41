"""A server on the official SDK: on stdio, or given a listening socket's descriptor, on HTTP and SSE."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def app(scope, receive, send):
    if scope["type"] == "http" and (b"authorization", b"Bearer dummy") not in scope["headers"]:
        await Response(status_code=401)(scope, receive, send)
    else:
        await (http if scope.get("path", "/mcp") == "/mcp" else sse)(scope, receive, send)


if len(sys.argv) == 1:
    server.run()
else:
    http, sse = server.streamable_http_app(), server.sse_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
