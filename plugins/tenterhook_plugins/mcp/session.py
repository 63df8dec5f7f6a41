"""One session's servers, which start side by side and fail one at a time."""

import asyncio
from collections.abc import Callable, Iterator

from .config import Server
from .connection import Connection
from .tools import Tool, tool_name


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
