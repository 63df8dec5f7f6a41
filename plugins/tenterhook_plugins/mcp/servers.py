"""Connects to MCP servers through the official SDK, and calls their tools."""

import asyncio
import logging
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator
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
from .tools import repair_tool, result_for_agent, tool_name

_MAX_PAGES = 1000
_STDERR_TAIL_BYTES = 1000  # shown for a server that fails
# The SDK does not tell a server's pid, so its watchdog starts inside its process group. `read` returns when
# our end of the pipe at $0 closes, which the system sees to however we die.
_WITH_WATCHDOG = (
    'exec 3<"$0"; '
    '(read line; trap "" TERM; kill -s TERM 0; sleep 1; kill -s KILL 0) <&3 >/dev/null 2>&1 & '
    'exec "$@" 3<&-'
)

# With no handler, Python would print a traceback for each stray line on a server's stdout.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connections:
    """Holds one session's servers, which start side by side and fail one at a time."""

    def __init__(self, servers: list[Server], project_dir: str, start_timeout: float, timeout: float) -> None:
        self._connections = [_Connection(server, project_dir, start_timeout, timeout) for server in servers]

    async def start(self, notify: Callable[[str], None]) -> None:
        async def connect(connection: _Connection) -> None:
            server = f"MCP server {connection.name!r}"
            try:
                await connection.open()
            except ConnectionError as error:
                notify(f"The {server} is left out: {error}")
            except asyncio.CancelledError:
                notify(f"The {server} is left out: it had not started yet.")
                raise
            else:
                for warning in connection.warnings:
                    notify(f"{server}: {warning}")
                count = len(connection.tools)
                notify(f"{server} has {count} tool{'' if count == 1 else 's'}.")

        async with asyncio.TaskGroup() as group:
            for connection in self._connections:
                group.create_task(connect(connection))

    def tools(self) -> Iterator[object]:
        """Yield the tools, sorted so that a resumed session sends the same list and keeps its cache."""
        found = [(connection, tool) for connection in self._connections for tool in connection.tools]
        found.sort(key=lambda pair: (pair[0].name, pair[1].name))
        exact = {f"mcp__{connection.name}__{tool.name}" for connection, tool in found}
        taken: set[str] = set()
        for connection, tool in found:
            taken.add(name := tool_name(connection.name, tool.name, taken, exact))
            yield _ServerTool(name, tool, connection)

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))


class _Connection:
    """Keeps one server running, and reconnects to a remote one that has forgotten us."""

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
        """Start the server and list its tools, or raise ConnectionError with the cause."""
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
        """Hold the SDK's contexts open until cancelled. The task that entered them must leave them."""
        self._problem = f"it did not start within {self._start_timeout:g} s"
        self._scope.deadline = anyio.current_time() + self._start_timeout
        stderr: IO[bytes] | None = None
        with self._scope:
            try:
                stderr = tempfile.TemporaryFile()  # noqa: SIM115 - it is read once the server has ended
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack, stderr)
                    client = Client(transport, middleware=[self._repair_listing], validate_tool_results=False)
                    self.tools = await _list_tools(await stack.enter_async_context(client))
                    self._client, self._scope.deadline = client, float("inf")
                    ready.set()
                    await anyio.sleep_forever()
            except Exception as error:
                self._problem = _describe(error) + self._status
        self._client = None
        if stderr is not None:
            with stderr:
                stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
                if tail := stderr.read(_STDERR_TAIL_BYTES).decode(errors="replace").strip():
                    self._problem += f". It printed:\n{tail}"

    async def _transport(self, stack: AsyncExitStack, stderr: Any) -> Any:
        def get(key: str) -> Any:
            return self._server.get(key, self._project_dir)

        if self._server.transport == "stdio":
            argv = [os.path.expanduser(get("command")), *(get("args") or [])]
            env = {"CLAUDE_PROJECT_DIR": self._project_dir, **(get("env") or {})}
            cwd = os.path.join(self._project_dir, os.path.expanduser(get("cwd") or ""))
            command, *args = _with_watchdog(argv, env, cwd, stack)
            parameters = StdioServerParameters(command=command, args=args, env=env, cwd=cwd)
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
        """Remember the HTTP status, which the SDK's errors leave out: a 401 needs another remedy."""
        if response.request.method == "POST":
            self._status = f" (HTTP status {response.status_code})" if response.is_error else ""

    async def _repair_listing(
        self, message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """Repair a page of tools before the SDK checks it, and rejects them all for one bad one."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools = []
        for listed in result["tools"]:
            try:
                tools.append(repair_tool(listed))
            except ValueError as error:
                self.warnings.append(str(error))
        return {**result, "tools": tools}


def _with_watchdog(argv: list[str], env: dict[str, str], cwd: str, stack: AsyncExitStack) -> list[str]:
    """Wrap a command so that it ends, with its children, once `stack` closes or this process dies."""
    program = os.path.join(cwd, argv[0]) if "/" in argv[0] else argv[0]
    if not shutil.which(program, path=env.get("PATH")):
        return argv  # the SDK's error is clearer than a shell's
    if not all(name.isascii() and name.isidentifier() for name in env):
        return argv  # a shell may drop such a variable
    pipe = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "watchdog")
    os.mkfifo(pipe)
    stack.callback(os.close, os.open(pipe, os.O_RDWR))
    return ["/bin/sh", "-c", _WITH_WATCHDOG, pipe, *argv]


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools.update({tool.name: tool for tool in page.tools})
        if not page.next_cursor or page.next_cursor == cursor:
            return list(tools.values())
        cursor = page.next_cursor
    raise ValueError(f"its list of tools has more than {_MAX_PAGES:,} pages")


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # its own text quotes the URL, which may hold a key
        return f"HTTP status {error.response.status_code}"
    return str(error).strip() or type(error).__name__


class _ServerTool:
    """Offers one of a server's tools to the agent."""

    def __init__(self, name: str, listed: types.Tool, connection: _Connection) -> None:
        self.name, self.description, self.input_schema = name, listed.description, listed.input_schema
        self._own_name, self._connection = listed.name, connection

    async def call(self, tool_input: dict[str, Any]) -> list[dict[str, str]] | str:
        return result_for_agent(await self._connection.call(self._own_name, tool_input))
