"""`tenterhook proxy`"""

import os
import re
import signal
import subprocess
import sys
import uuid

import click

from tenterhook import ProcessGroup, TenterhookError
from tenterhook._hooks import hooks_from
from tenterhook._stores import FileStore, MemoryStore
from tenterhook.cli._common import load_setup, loading_options, show_note, warn
from tenterhook_plugins.proxy.call import Session
from tenterhook_plugins.proxy.relay import Relay
from tenterhook_plugins.proxy.wire import Peer
from tenterhook_plugins.proxy.workspaces import place_fields

_LAUNCHERS = r"bunx|node|npx|python[\d.]*|uvx"


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="SERVER", help="Plugins see mcp__SERVER__TOOL.  [default: from COMMAND]")
@click.argument("command", nargs=-1, required=True)
@loading_options
def proxy(name: str | None, command: tuple[str, ...]) -> None:
    """Put the plugins in front of an MCP server.

    \b
    For a client that has no hooks. Have it start this in place of a stdio server:
    tenterhook proxy --name files -- npx @modelcontextprotocol/server-filesystem ~/notes
    """
    client = _take_over_stdio()
    setup = load_setup()
    hooks = hooks_from(setup)
    if isinstance(setup.engine.store, FileStore):
        setup.engine.store = MemoryStore()  # the session is this process's alone, and ends with it
    if setup.untrusted is not None:
        warn(f"{setup.untrusted} Until then they are ignored.")
    name = re.sub("[^A-Za-z0-9_-]", "_", name or _name_in(command))
    fields = {"host": "proxy", "session_id": str(uuid.uuid4()), **place_fields(command)}
    workspaces = ", ".join(fields["metadata"]["workspaces"]) or "none"
    warn(f"[tenterhook] plugins see this server's tools as mcp__{name}__TOOL. Workspace: {workspaces}")
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        raise TenterhookError(f"The server {command[0]!r} cannot be started: {error.strerror}.") from None
    assert process.stdin is not None and process.stdout is not None
    session = Session(hooks, show_note, client, Peer(process.stdout, process.stdin), name, fields)
    try:
        with ProcessGroup.watchdog(process.pid):
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    signal.signal(number, signal.default_int_handler)
            status = Relay(session, process).run()
    finally:
        hooks.close(notify=show_note)
    sys.exit(status)


def _take_over_stdio() -> Peer:
    """Keep the client's pipes from the plugins, which may print, or start programs that read."""
    client = Peer(open(os.dup(0), "rb"), open(os.dup(1), "wb"))  # noqa: SIM115 - open until the process ends
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return client


def _name_in(command: tuple[str, ...]) -> str:
    """The program, or the package or script that a launcher is given, less any version or ending."""
    names = [os.path.basename(word) for word in command if not word.startswith("-")]
    name = next((each for each in names if not re.fullmatch(_LAUNCHERS, each)), "")
    return re.split("[@=.]", name)[0] or "server"
