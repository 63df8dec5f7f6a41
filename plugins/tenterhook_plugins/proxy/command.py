"""Defines `tenterhook proxy`, and works out a server's name and workspaces from its command line."""

import os
import re
import signal
import subprocess
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress

import click

from tenterhook import Note, ProcessGroup, TenterhookError, data_dir, printable
from tenterhook.cli import load_hooks, loading_options
from tenterhook.files import canonical, private_dir

from .call import ProxySession
from .relay import Proxy
from .wire import Json, Peer

# Programs that start a server. Rules name its tools, so the list that the default name skips must not grow.
_SKIPPED_IN_NAME = r"bunx|node|npx|python[\d.]*|uvx"
_LAUNCHER = r"bunx?|cargo|deno|dotnet|go|java|node|p?np[mx]|pipx|poetry|python[\d.]*|tsx|uvx?|yarn"
_LAUNCHER_WORD = r"-.*|dlx|exec|run|tool"
_OPTION_WITH_VALUE = r"-C|-cp|-p|--(cwd|dir|directory|env-file|from|package|prefix|project|python|with.*)"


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
    hooks = load_hooks(ask=False, keep_state=False)  # the session ends with this process
    name = re.sub("[^A-Za-z0-9_-]", "_", name or _default_name(command))
    fields = {"host": "proxy", "session_id": str(uuid.uuid4()), **_place_fields(command)}
    workspaces = ", ".join(fields["metadata"]["workspaces"]) or "none"
    greeting = f"plugins see this server's tools as mcp__{name}__TOOL. Workspace: {workspaces}"
    _show(Note(greeting, "notice", "tenterhook"))
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        raise TenterhookError(f"The server {command[0]!r} cannot be started: {error.strerror}.") from None
    assert process.stdin is not None and process.stdout is not None
    session = ProxySession(hooks, _show, client, Peer(process.stdout, process.stdin), name, fields)
    try:
        with ProcessGroup.watchdog(process.pid):
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    signal.signal(number, signal.default_int_handler)
            status = Proxy(session, process).run()
    finally:
        hooks.close(notify=_show)
    sys.exit(status)


def _show(note: Note) -> None:
    click.echo(printable(f"[{note.plugin}] {note}"), err=True)


def _take_over_stdio() -> Peer:
    """Keep the client's pipes from the plugins, which may print, or start programs that read."""
    client = Peer(open(os.dup(0), "rb"), open(os.dup(1), "wb"))  # noqa: SIM115 - open until the process ends
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return client


def _default_name(command: tuple[str, ...]) -> str:
    """Name a server after its program, or a launcher's package or script, less any version or ending."""
    names = [os.path.basename(word) for word in command if not word.startswith("-")]
    name = next((each for each in names if not re.fullmatch(_SKIPPED_IN_NAME, each)), "")
    return re.split("[@=.]", name)[0] or "server"


def _place_fields(command: Sequence[str]) -> Json:
    """Return the fields that tell an event where it is, and which folders are workspaces."""
    cwd, named = os.getcwd(), _named_folders(command)
    workspaces = [folder for folder in dict.fromkeys([cwd, *named]) if not _holds_the_home(folder)]
    return {
        # A server may start a relative path at a folder that it was given, so assume the riskiest.
        "cwd": next(filter(_holds_the_home, named), cwd),
        "project_dir": workspaces[0] if workspaces else _empty_folder(),
        "metadata": {"workspaces": workspaces},
    }


def _named_folders(command: Sequence[str]) -> list[str]:
    words = [word.partition("=")[2] if word.startswith("-") else word for word in _server_arguments(command)]
    # A bare word such as `dev` or `run` is a subcommand, even where a folder has that name.
    paths = [os.path.expanduser(word) for word in words if "/" in word or word in ("~", ".", "..")]
    return [canonical(path) for path in paths if os.path.isdir(path)]


def _server_arguments(command: Sequence[str]) -> Sequence[str]:
    """Return the words after the server's program, script or package. Folders before it hold its code."""
    launchers = [at for at, word in enumerate(command) if re.fullmatch(_LAUNCHER, os.path.basename(word))]
    at = launchers[-1] + 1 if launchers else 0
    while at < len(command) and re.fullmatch(_LAUNCHER_WORD, command[at]):
        at += 2 if re.fullmatch(_OPTION_WITH_VALUE, command[at]) else 1
    return command[at + 1 :]


def _holds_the_home(folder: str) -> bool:
    return f"{canonical(os.path.expanduser('~'))}/".startswith(f"{canonical(folder).rstrip('/')}/")


def _empty_folder() -> str:
    """Return a `project_dir` for a proxy with no workspace, since plugins may run commands there."""
    folder = os.path.join(data_dir(), "no-workspace")
    with suppress(OSError):  # the gate needs only its name
        private_dir(folder)
    return folder
