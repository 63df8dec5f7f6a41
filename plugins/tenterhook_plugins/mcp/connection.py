"""One server, through the official SDK."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import IO, Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from tenterhook import ToolError

from .config import Server
from .schemas import repaired

MAX_PAGES = 1000
_LAST_WORDS = 1000  # bytes of a failed server's stderr

# With no handler, Python would print a traceback for each stray line on a server's stdout.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    def __init__(self, server: Server, project_dir: str, start_timeout: float, timeout: float) -> None:
        self.name = server.name
        self.tools: list[types.Tool] = []
        self.warnings: list[str] = []
        self._server, self._project_dir = server, project_dir
        self._start_timeout, self._timeout = start_timeout, timeout
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._problem = self._status = ""

    async def open(self) -> None:
        """Raises ConnectionError, with the cause."""
        ready, self._scope = asyncio.Event(), anyio.CancelScope()
        self._task = asyncio.create_task(self._serve(ready))
        self._task.add_done_callback(lambda _: ready.set())
        try:
            await ready.wait()
        except asyncio.CancelledError:
            self._scope.cancel()
            raise
        if self._client is None:
            raise ConnectionError(self._problem)

    async def close(self) -> None:
        if self._task is not None:
            self._scope.cancel()  # unlike Task.cancel, this lets the SDK finish ending the process
            await asyncio.wait([self._task])

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._call(tool, arguments)
        except TimeoutError:
            message = f"The MCP server {self.name!r} did not answer within {self._timeout:g} s."
            raise ToolError(message, error_type="timeout", is_timeout=True) from None
        except (ConnectionError, ConnectionClosedError):
            message = f"The connection to the MCP server {self.name!r} is lost. Other tools are not affected."
            raise ToolError(message) from None
        except Exception as error:
            raise ToolError(
                f"The MCP server {self.name!r} failed: {_describe(error)}{self._status}"
            ) from None

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self._client is not None:
            try:
                return await self._client.call_tool(tool, arguments)
            except SessionNotFoundError:  # it has restarted, and has not acted on the call
                pass
        if self._server.transport == "stdio":
            raise ConnectionError
        await self.close()
        await self.open()
        assert self._client is not None
        return await self._client.call_tool(tool, arguments)

    async def _serve(self, ready: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, so this one lasts."""
        self._problem = f"it did not start within {self._start_timeout:g} s"
        self._scope.deadline = anyio.current_time() + self._start_timeout
        stderr: IO[bytes] | None = None
        with self._scope:
            try:
                stderr = tempfile.TemporaryFile()  # noqa: SIM115 - it is read once the server has ended
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack, stderr)
                    client = Client(transport, middleware=[self._mend_listing], validate_tool_results=False)
                    self.tools = await _list_tools(await stack.enter_async_context(client))
                    self._client, self._scope.deadline = client, float("inf")
                    ready.set()
                    await anyio.sleep_forever()
            except Exception as error:
                self._problem = _describe(error) + self._status
        self._client = None
        if stderr is not None:
            with stderr:
                stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _LAST_WORDS))
                if last_words := stderr.read(_LAST_WORDS).decode(errors="replace").strip():
                    self._problem += f". It printed:\n{last_words}"

    async def _transport(self, stack: AsyncExitStack, stderr: Any) -> Any:
        def get(key: str) -> Any:
            return self._server.get(key, self._project_dir)

        if self._server.transport == "stdio":
            parameters = StdioServerParameters(
                command=os.path.expanduser(get("command")),
                args=get("args") or [],
                env={"CLAUDE_PROJECT_DIR": self._project_dir, **(get("env") or {})},
                cwd=os.path.join(self._project_dir, os.path.expanduser(get("cwd") or "")),
            )
            return stdio_client(parameters, errlog=stderr)
        if self._server.transport == "sse":
            return sse_client(get("url"), get("headers"), self._start_timeout, sse_read_timeout=1e9)
        # Starting and calling have deadlines of their own.
        http = httpx2.AsyncClient(
            headers=get("headers"), timeout=None, event_hooks={"response": [self._note_status]}
        )
        await stack.enter_async_context(http)
        return streamable_http_client(get("url"), http_client=http, keep_open_on_network_error=True)

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors leave it out, and a 401 needs another remedy than a 503."""
        if response.request.method == "POST":
            self._status = f" (HTTP status {response.status_code})" if response.is_error else ""

    async def _mend_listing(
        self, message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """Before the SDK checks a page, since it would reject all the tools there for one bad one."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools = []
        for listed in result["tools"]:
            try:
                tools.append(repaired(listed))
            except ValueError as error:
                self.warnings.append(str(error))
        return {**result, "tools": tools}


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools.update({tool.name: tool for tool in page.tools})
        if not page.next_cursor or page.next_cursor == cursor:
            return list(tools.values())
        cursor = page.next_cursor
    raise ValueError(f"its list of tools has more than {MAX_PAGES:,} pages")


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # its own text quotes the URL, which may hold a key
        return f"HTTP status {error.response.status_code}"
    return str(error).strip() or type(error).__name__
