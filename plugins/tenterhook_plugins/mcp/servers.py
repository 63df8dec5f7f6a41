"""One session's servers, which start side by side and fail one at a time."""

import asyncio
import hashlib
import json
import logging
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Container, Iterator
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

# Mending a listed tool whose schema the Messages API would refuse, and the whole request with it.

Json = dict[str, Any]

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def repaired(tool: Any) -> Json:
    """The fields that we use, with a schema that is a plain object at its root. Or else a ValueError."""
    name = tool.get("name") if isinstance(tool, dict) else None
    if not (isinstance(name, str) and name):
        raise ValueError("a tool without a name is left out.")
    description, schema = str(tool.get("description") or ""), tool.get("inputSchema") or {}
    try:
        flat = _flattened(schema, schema)
    except (TypeError, AttributeError, LookupError, ValueError, RecursionError):
        raise ValueError(f"the tool {name!r} is left out: its schema does not describe an object.") from None
    if rules := {key: schema[key] for key in _COMBINATORS if key in schema}:
        # The flat schema accepts more than the server will, so the model reads the rest as text.
        description += f"\n\nThe input must also match this JSON Schema: {json.dumps(rules)}"
    return {"name": name, "description": description.strip(), "inputSchema": flat}


def _flattened(schema: Json, root: Json) -> Json:
    """An object schema that accepts at least what `schema` does."""
    if not _may_be_object(schema):
        raise ValueError
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "$ref")}
    flat["type"] = "object"
    parts = [_follow(schema["$ref"], root)] if "$ref" in schema else []
    parts = [_flattened(part, root) for part in (*parts, *schema.get("allOf", ()))]
    for key in ("anyOf", "oneOf"):
        if key in schema:
            parts.append(_any_of([_flattened(each, root) for each in filter(_may_be_object, schema[key])]))
    properties, required = dict(flat.pop("properties", None) or {}), flat.pop("required", None) or []
    for part in parts:
        properties = part["properties"] | properties
        required = [*required, *part.get("required", ())]
    if not (
        isinstance(required, list)
        and all(isinstance(name, str) for name in required)
        and all(isinstance(each, dict | bool) for each in properties.values())
    ):
        raise ValueError
    return flat | {"properties": properties} | ({"required": [*dict.fromkeys(required)]} if required else {})


def _any_of(choices: list[Json]) -> Json:
    options: dict[str, list[Any]] = {}
    for choice in choices:
        for name, schema in choice["properties"].items():
            if schema not in options.setdefault(name, []):
                options[name].append(schema)
    always = [
        name for name in choices[0].get("required", ()) if all(name in c.get("required", ()) for c in choices)
    ]
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in options.items()}
    return {"properties": properties, "required": always}


def _may_be_object(schema: Json) -> bool:
    kind = schema.get("type", "object")
    return kind == "object" or (isinstance(kind, list) and "object" in kind)


def _follow(reference: str, root: Json) -> Any:
    if not reference.startswith("#/"):
        raise ValueError
    target = root
    for step in reference.split("/")[1:]:
        target = target[step.replace("~1", "/").replace("~0", "~")]
    return target


# One server, through the official SDK.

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


# A server's tool as the agent takes it: a name that the API accepts, and results as text.

MAX_NAME = 128


def tool_name(server: str, tool: str, taken: Container[str], exact: Container[str]) -> str:
    """A name that had to be changed never takes the place of an `exact` one, which a hook may match."""
    wanted = f"mcp__{server}__{tool}"
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", wanted)
    if len(name) <= MAX_NAME and name not in taken and (name == wanted or name not in exact):
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{name[: MAX_NAME - len(digest) - 1]}_{digest}"


class Tool:
    def __init__(self, name: str, listed: types.Tool, connection: Connection) -> None:
        self.name, self.description, self.input_schema = name, listed.description, listed.input_schema
        self._own_name, self._connection = listed.name, connection

    async def call(self, tool_input: dict[str, Any]) -> list[dict[str, str]] | str:
        """Answers in Claude Code's shapes: a list of blocks, or JSON text."""
        result = await self._connection.call(self._own_name, tool_input)
        texts = [text for text in map(_text_of, result.content) if text.strip()]
        structured = _structured_text(result)
        parts = [*texts, structured] if structured else texts
        if result.is_error:
            raise ToolError("\n".join(parts) or "The tool failed and gave no reason.")
        return [{"type": "text", "text": text} for text in parts] if texts else structured


def _structured_text(result: types.CallToolResult) -> str:
    """The structured content as JSON, or nothing if the text repeats it, as servers are advised to."""
    data = result.structured_content
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    values = [_parsed(text) for text in texts]
    forms = [data]
    if isinstance(data, dict) and len(data) == 1:  # SDKs wrap what is no object, as {"result": ...}
        forms += data.values()
    if data is None or (texts and any(form in (texts, values, *texts, *values) for form in forms)):
        return ""
    text = json.dumps(data, ensure_ascii=False)
    for payload in filter(None, map(_media_in, result.content)):
        text = text.replace(json.dumps(payload), '"[not shown]"')
    return text


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _media_in(block: types.ContentBlock) -> str | None:
    match block:
        case types.ImageContent() | types.AudioContent():
            return block.data
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return resource.blob
    return None


def _text_of(block: types.ContentBlock) -> str:
    """The agent passes on only text, and redactors could not look inside anything else."""
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[binary resource {block.resource.uri}, not shown]"
        case _:
            return f"[{block.type} ({block.mime_type}), not shown]"


# One session's servers, which start side by side and fail one at a time.


class Session:
    def __init__(self, servers: list[Server], project_dir: str, start_timeout: float, timeout: float) -> None:
        self._connections = [Connection(server, project_dir, start_timeout, timeout) for server in servers]

    async def start(self, notify: Callable[[str], None]) -> None:
        async def connect(connection: Connection) -> None:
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

    def tools(self) -> Iterator[Tool]:
        """Sorted, so that a resumed session sends the same list and keeps its prompt cache."""
        found = [(connection, tool) for connection in self._connections for tool in connection.tools]
        found.sort(key=lambda pair: (pair[0].name, pair[1].name))
        exact = {f"mcp__{connection.name}__{tool.name}" for connection, tool in found}
        taken: set[str] = set()
        for connection, tool in found:
            taken.add(name := tool_name(connection.name, tool.name, taken, exact))
            yield Tool(name, tool, connection)

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))
