"""Gives tenterhook's own agent the tools of MCP servers."""

from __future__ import annotations

import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from tenterhook import SessionEnd, SessionStart, hookimpl, install_command
from tenterhook.hosts import traits_of

from .config import Server, project_servers

if TYPE_CHECKING:
    from .servers import Connections


class Mcp:
    """Connects to MCP servers for the length of a session.

    Args:
        servers: By name, each as it would be written in .mcp.json.
        start_timeout: Seconds for a server to start and list its tools.
        timeout: Seconds for one call.
    """

    def __init__(
        self,
        servers: dict[str, dict[str, Any]] | None = None,
        start_timeout: float = 30,
        timeout: float = 300,
    ) -> None:
        self._servers = {}
        for name, entry in (servers or {}).items():
            try:
                self._servers[name] = Server(name, entry, typos_are_errors=True)
            except ValueError as error:
                raise ValueError(f"servers.{name}: {error}") from None
        if not (0 < start_timeout < 1e12 and 0 < timeout < 1e12):
            raise ValueError("start_timeout and timeout must be positive numbers of seconds")
        self._start_timeout, self._timeout = start_timeout, timeout
        self._sessions: dict[str, Connections] = {}
        self._starting = threading.local()  # agent_tools has no event to say whose session it serves

    @hookimpl(timeout=None, tryfirst=True)
    def session_start(self, event: SessionStart) -> Awaitable[None] | None:
        if not traits_of(event.host).own_agent or event.dry_run:
            return None
        servers = [each for each in (project_servers(event) | self._servers).values() if not each.disabled]
        if not servers:
            return None
        try:
            from .servers import Connections  # the SDK is slow to import
        except ImportError as error:
            event.notify(f"No MCP server can start ({error}). Run: {install_command('mcp')}")
            return None
        session = Connections(servers, event.project_dir, self._start_timeout, self._timeout)
        self._sessions[event.session_id] = self._starting.session = session
        return session.start(event.notify)

    @hookimpl
    def agent_tools(self) -> list[object] | None:
        session: Connections | None = vars(self._starting).pop("session", None)
        return list(session.tools()) if session else None

    @hookimpl
    def session_end(self, event: SessionEnd) -> Awaitable[None] | None:
        session = self._sessions.pop(event.session_id, None)
        return session.close() if session else None
