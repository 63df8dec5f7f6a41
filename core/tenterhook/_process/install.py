"""Decides what `install` and `uninstall` change, for any client."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tenterhook._errors import TenterhookError, describe
from tenterhook._events import Event, PreToolUse, ResultEvent, StopEvent, ToolEvent
from tenterhook._hookspecs import is_guarded
from tenterhook._loading import discovery
from tenterhook._process import relay
from tenterhook._process.handover import DEADLINE_SECONDS, MARGIN_SECONDS
from tenterhook.files import canonical, write_atomically
from tenterhook.hosts import Client
from tenterhook.hosts.install import Entry, HookCommand, Installer

FROM_THE_PATH = "tenterhook hook"
_HOW_TO_INSTALL = (
    "This project requires tenterhook, which is not on the PATH. The person must install tenterhook "
    "(from where their team gets it, since it is not on PyPI) and restart this client."
)


class Plan(NamedTuple):
    path: str
    changes: dict[str, str | None]
    """Each file's new text, or None to delete it."""
    left: list[Entry]
    """Entries that do more than run us, which are the person's to edit."""

    def carry_out(self) -> None:
        """In order, so that new entries are in place before the old ones go."""
        for path, text in self.changes.items():
            if text is None:
                os.unlink(path)
            else:
                os.makedirs(os.path.dirname(canonical(path)), exist_ok=True)
                write_atomically(path, text.encode(errors="backslashreplace"))
        for path in self.changes:
            with suppress(OSError):
                os.rmdir(os.path.dirname(path))  # only if it is empty


def installer_of(client: Client) -> Installer:
    try:
        kind = discovery.load(client.installer)
    except Exception as error:
        raise TenterhookError(f"The installer of {client.name!r} cannot load: {describe(error)}.") from None
    if not (isinstance(kind, type) and issubclass(kind, Installer)):
        raise TenterhookError(f"{client.installer}, the installer of {client.name!r}, is no Installer class.")
    return kind(client)


def plan_install(client: Client, scope: str, deadline: int | None, worker: bool | None) -> Plan:
    """What is not given stays as the present entries have it."""
    if scope != "shared":
        _refuse_a_cache()
    installer = installer_of(client)
    path, *former = installer.paths(scope)
    present = [entry for each in (path, *former) for entry in installer.entries(each)]
    own = [entry for entry in present if command_of(entry).alone]
    left = [entry for entry in present if entry not in own]
    # To add ours beside such an entry would judge each event twice.
    covered = {each.event for each in left if each.path == path and not each.partial}
    covered -= {each.event for each in own}
    entries = []
    for event, kind in client.events.items():
        if event not in covered:
            command = _renewed(_model_for(event, own, client.events), client.name, scope, kind)
            if deadline is not None:
                command = command._replace(deadline=str(deadline))
            if worker is not None:
                command = command._replace(worker=worker)
            entries.append(_entry(path, event, kind, command))
    changes = installer.write(path, entries)
    for each in former:
        changes |= installer.remove(each)
    return Plan(path, _real(changes), left)


def plan_uninstall(client: Client, scope: str) -> Plan:
    installer = installer_of(client)
    paths = installer.paths(scope)
    changes: dict[str, str | None] = {}
    left = []
    for path in paths:
        changes |= installer.remove(path)
        left += [entry for entry in installer.entries(path) if not command_of(entry).alone]
    return Plan(next(iter(changes), paths[0]), _real(changes), left)


def command_of(entry: Entry) -> HookCommand:
    return HookCommand.find(entry.command) or HookCommand(entry.command, alone=False)


def deadline_of(command: HookCommand) -> float:
    given = (command.deadline or "").strip("'\"")
    return float(given) if re.fullmatch(r"\d+(\.\d+)?", given) else DEADLINE_SECONDS


def own_launchers() -> list[str]:
    """The ways to start this very installation, wherever the client's PATH leads. We write the first."""
    scripts = (os.path.abspath(sys.argv[0]), os.path.join(os.path.dirname(sys.executable), "tenterhook"))
    return [
        shlex.join([sys.executable, "-I", "-S", os.path.abspath(relay.__file__)]),
        shlex.join([sys.executable, "-m", "tenterhook", "hook"]),
        *(shlex.join([script, "hook"]) for script in scripts),
    ]


def text_of(path: str) -> str | None:
    if not os.path.exists(path):
        return None
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        return file.read()


def _real(changes: Mapping[str, str | None]) -> dict[str, str | None]:
    return {path: text for path, text in changes.items() if text != text_of(path)}


def _model_for(event: str, own: Sequence[Entry], events: Mapping[str, type[Event]]) -> HookCommand | None:
    """The entry whose flags an event keeps: its own, or else the one before a tool."""
    ranked = sorted(own, key=lambda each: (each.event != event, events.get(each.event) is not PreToolUse))
    return command_of(ranked[0]) if ranked else None


def _renewed(old: HookCommand | None, host: str, scope: str, kind: type[Event]) -> HookCommand:
    old = old or HookCommand("")
    # Only a command with --entry could have asked for a worker, so no other has declined one.
    new = old._replace(host=host, entry=scope, worker=old.worker or not old.entry)
    if scope != "shared":
        return new._replace(launcher=own_launchers()[0], if_absent=None)
    for word in (*old.variables, *old.flags):
        if re.search(r"""(^|[=>])["']?/""", word):
            raise TenterhookError(
                f"Shared settings can hold no absolute path. Take {word} out of them first."
            )
    refuses = is_guarded(kind) and issubclass(kind, ToolEvent)
    message = old.if_absent or shlex.quote(_HOW_TO_INSTALL)
    return new._replace(launcher=FROM_THE_PATH, if_absent=message if refuses else "")


def _entry(path: str, event: str, kind: type[Event], command: HookCommand) -> Entry:
    timeout = deadline_of(command) + MARGIN_SECONDS
    if issubclass(kind, ResultEvent | StopEvent):
        timeout = max(timeout, relay.LONGEST_SECONDS)  # for `event.extend_deadline`
    line = str(command)
    if not (is_guarded(kind) or issubclass(kind, ResultEvent)):
        line += " || true"  # Python exits with 2 when its script is gone, which at a stop means "go on"
    return Entry(path, event, line, timeout, guards=is_guarded(kind))


def _refuse_a_cache() -> None:
    """`uvx` and `pipx run` put us in a folder that is pruned, and then every prompt would be rejected."""
    for path in (sys.executable, sys.argv[0]):
        folder = os.path.dirname(os.path.dirname(os.path.abspath(path)))  # uv tags a lasting venv too
        while folder != (folder := os.path.dirname(folder)):
            is_uvs = re.fullmatch(r"(archive|builds|environments)-v\d+", os.path.basename(folder))
            if is_uvs or (path == sys.executable and os.path.exists(os.path.join(folder, "CACHEDIR.TAG"))):
                raise TenterhookError(
                    f"This copy of tenterhook is in a cache ({folder}), so settings that name it would stop "
                    "working. Install it with `uv tool install` or `pipx install`, and run that copy."
                )
