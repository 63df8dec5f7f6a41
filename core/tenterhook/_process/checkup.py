"""Examines a client's settings, and tries the hook commands that they hold."""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tenterhook._engine.hookspecs import is_guarded
from tenterhook._errors import TenterhookError
from tenterhook._model.events import PreToolUse
from tenterhook._process import complaints
from tenterhook._process.plan import (
    FROM_THE_PATH,
    command_of,
    deadline_of,
    installer_of,
    own_launchers,
    text_of,
)
from tenterhook._process.probe import probe
from tenterhook._storage.trust import is_trusted
from tenterhook.hosts import Client
from tenterhook.hosts.install import Entry, Finding
from tenterhook.hosts.install._command import FOR_A_WORKER, LOOK_FOR_US, HookCommand


def examine(client: Client) -> Iterator[Finding]:
    """Nothing, if the client's settings don't mention us."""
    installer = installer_of(client)
    everywhere: list[Entry] = []
    for path, scope in installer.sources().items():
        try:
            entries = installer.entries(path)
        except TenterhookError as error:
            yield _unreadable(path, error)
            continue
        if entries:
            yield Finding("ok", f"installed in {path}")
            yield from _examine_file(client, entries, scope)
            everywhere += entries
    yield from installer.check(everywhere)
    copies = Counter((each.event, command_of(each).entry or "user") for each in everywhere)
    if max(copies.values(), default=0) > 1:
        advice = "Run `tenterhook install` again for each file."
        yield Finding("warning", f"It is installed more than once, so plugins may see events twice. {advice}")
    if everywhere and not client.verified:
        yield Finding("info", unverified(client))
    if everywhere and client.program:
        yield Finding("info", _version(client.program))
    if complaint := complaints.recall(client.name):
        advice = "This clears with the next call that is readable, or on installing again."
        yield Finding("problem", f"{complaint}\n{advice}")


def unverified(client: Client) -> str:
    return (
        f"Support for {client.title} is unverified: it follows the documentation, and has not been run in "
        f"{client.title} itself. See that a call is blocked there before you rely on it."
    )


def _unreadable(path: str, error: TenterhookError) -> Finding:
    with suppress(OSError):
        if "tenterhook" in (text_of(path) or "").replace("\0", ""):
            return Finding("problem", f"{error} The client may be skipping our hooks in it.")
    return Finding("warning", f"{error} Any hooks in it were not checked.")


def _examine_file(client: Client, entries: Sequence[Entry], scope: str) -> Iterator[Finding]:
    option = {"user": "", "project": " --project"}.get(scope)
    if any(command_of(each).entry == "shared" for each in entries):
        option = " --shared"
    again = (
        "Tell whoever manages it." if option is None else f"Run `tenterhook install {client.name}{option}`."
    )
    whole = [each for each in entries if each.event in client.events and not each.partial]
    missing = [event for event in client.events if all(each.event != event for each in whole)]
    if lost := [event for event in missing if event not in client.later_events]:
        yield Finding("problem", f"It misses some or all of these events: {', '.join(lost)}. {again}")
    if later := [event for event in missing if event in client.later_events]:
        gap = "Some calls are not judged. " if any(is_guarded(client.events[each]) for each in later) else ""
        yield Finding("warning", f"This older install lacks these events: {', '.join(later)}. {gap}{again}")
    guards = [each for each in whole if is_guarded(client.events[each.event])]
    if any(each.timeout is not None and each.timeout <= deadline_of(command_of(each)) for each in guards):
        yield Finding("problem", f"{client.title} would not wait for a slow plugin's answer. {again}")
    for entry in _distinct(client, whole):
        command = command_of(entry)
        remedy = again if command.alone else f"It does more than run tenterhook, so edit it in {entry.path}."
        if command.launcher == FROM_THE_PATH and not (command.variables or shutil.which("tenterhook")):
            yield Finding("problem", f"`tenterhook` is not on the PATH, so {client.title} cannot start it.")
        # A cloned repository's settings can name any program.
        elif scope != "project" or is_trusted(".") or _runs_only_us(entry):
            one_off = entry.command.replace(f" {FOR_A_WORKER}", "")
            yield probe(client, one_off, deadline_of(command), remedy)
        else:
            yield Finding(
                "problem",
                f"Did not try `{entry.command}`: this installation did not write it, and the folder is not "
                f"trusted. {remedy} Or read it, and run `tenterhook trust`.",
            )


def _distinct(client: Client, entries: Sequence[Entry]) -> list[Entry]:
    """One entry for each way of starting us. A longer script is tried only on the event that it expects."""
    found: dict[HookCommand, Entry] = {}
    for entry in sorted(entries, key=lambda each: client.events[each.event] is not PreToolUse):
        command = command_of(entry)
        if command.alone or client.events[entry.event] is PreToolUse:
            found.setdefault(command._replace(if_absent=None), entry)
    return list(found.values())


def _runs_only_us(entry: Entry) -> bool:
    """Whether it starts this installation, with nothing that the shell would expand or a flag would load."""
    command = command_of(entry)
    if not command.alone or command.variables or command.flags:
        return False
    rest = entry.command
    for part in (command.launcher, LOOK_FOR_US, FOR_A_WORKER):
        rest = rest.replace(part, "", 1)
    is_plain = not re.search(r"[$`<]|>(?!&2;)", rest)
    return is_plain and command.launcher in (*own_launchers(), FROM_THE_PATH)


def _version(name: str) -> str:
    if (program := shutil.which(name)) is None:
        return f"`{name}` is not on the PATH"
    try:
        printed = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        return f"{program} does not tell its version"
    return f"version {printed.decode(errors='replace').strip()[:80]}"
