"""`doctor`'s look at config and plugins.

It runs in a process of its own, since a plugin that exits or hangs as it loads is just what we look for.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tenterhook._errors import TenterhookError, describe, sentence
from tenterhook._events import PreToolUse
from tenterhook._hooks import hooks_from
from tenterhook._hookspecs import is_guarded
from tenterhook._loading.setup import Setup
from tenterhook._process import complaints, unwritable
from tenterhook._process.handover import DEADLINE_SECONDS
from tenterhook._process.install import (
    FROM_THE_PATH,
    command_of,
    deadline_of,
    installer_of,
    own_launchers,
    text_of,
)
from tenterhook._process.request import PROBE_REASON, PROBE_SESSION
from tenterhook._trust import is_trusted
from tenterhook.files import user_config_path
from tenterhook.hosts import Client
from tenterhook.hosts.install import FOR_A_WORKER, LOOK_FOR_US, Entry, Finding, HookCommand

# Puts a call to an installed command, as the client would. Nothing runs the call or stores it.


def probe(client: Client, command: str, deadline: float, remedy: str) -> Finding:
    installer = installer_of(client)
    payload = json.dumps(installer.probe(PROBE_SESSION)).encode()
    environment = {**os.environ, **dict.fromkeys(installer.project_variables, os.getcwd())}
    started = time.perf_counter()
    try:
        done = subprocess.run(
            command, shell=True, input=payload, env=environment, capture_output=True, timeout=deadline + 5
        )
    except subprocess.TimeoutExpired:
        return Finding("problem", f"`{command}` gave no answer to the probe. {remedy}")
    milliseconds = (time.perf_counter() - started) * 1000
    try:
        texts = list(_texts(json.loads(done.stdout)))
    except ValueError:
        texts = []
    if not texts:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-500:] or "nothing"
        return Finding("problem", f"`{command}` exited with {done.returncode} and said {said}\n{remedy}")
    # Only a block carries this reason, so it is proof in any client's shape of reply.
    reason = next((text for text in texts if PROBE_REASON in text), None)
    if reason is None:
        return Finding("problem", f"The probe met a failure: {max(texts, key=len)}")
    if not (gates := reason.partition(PROBE_REASON)[2].partition("\n")[0]):
        return Finding("problem", "The command works, but no plugin guards tool calls.")
    return Finding(
        "ok", f"the probe was blocked; a first call takes {milliseconds:.0f} ms, guarded by {gates}"
    )


def _texts(reply: object) -> Iterator[str]:
    if isinstance(reply, str):
        yield reply
    elif isinstance(reply, dict):
        for value in reply.values():
            yield from _texts(value)


# Examines a client's settings, and tries the hook commands that they hold.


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


# `doctor`'s look at config and plugins.
#
# It runs in a process of its own, since a plugin that exits or hangs as it loads is just what we look for.


def survey(config: str | None, enable: Sequence[str], disable: Sequence[str]) -> list[Finding]:
    # A file, as a pipe would stay open in whatever a plugin leaves running.
    with tempfile.TemporaryFile() as answer:
        arguments = json.dumps([answer.fileno(), config, enable, disable])
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-P", "-m", __name__, arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[answer.fileno()],
                timeout=DEADLINE_SECONDS,
            )
        answer.seek(0)
        if text := answer.readline():
            return [Finding(*finding) for finding in json.loads(text)]
    return [Finding("problem", "A plugin hung, or ended the process, as it was loaded or tried.")]


def _findings(setup: Setup) -> Iterator[Finding]:
    user_file = user_config_path()
    yield Finding("info", f"your config: {user_file}{'' if os.path.exists(user_file) else ' (none)'}")
    yield Finding("info", f"project config: {setup.project_file or 'none'}")
    folder = os.path.dirname(setup.project_file) if setup.project_file else os.getcwd()
    yield Finding("info", f"{folder} is {'' if is_trusted(folder) else 'not '}trusted")
    if setup.untrusted is not None:
        yield Finding("problem", f"{setup.untrusted} Until then, clients go on without them.")
    yield from (Finding("problem", str(error)) for error in setup.errors)
    yield from (Finding("warning", notice) for notice in setup.notices)
    if path := unwritable.obstacle():
        yield Finding("problem", unwritable.warning(path))
    failures = {} if setup.errors else _failures_in_a_dry_run(setup)
    for name, plugin in sorted(setup.plugins.items()):
        if plugin.error:
            yield Finding(
                "problem", f"{name} cannot load, and so blocks every call: {sentence(plugin.error)}"
            )
        elif name in failures:
            yield Finding("problem", failures[name])
        elif plugin.enabled and not setup.errors:
            yield Finding("ok", f"{name} ({plugin.origin})")
    if off := sorted(name for name, plugin in setup.plugins.items() if not plugin.enabled):
        yield Finding("info", f"off: {', '.join(off)}")


def _failures_in_a_dry_run(setup: Setup) -> dict[str, str]:
    """A plugin that loads may still not work. Put to them all a call that would write a file."""
    call = PreToolUse(tool_name="Bash", tool_input={"command": "touch probe"}, host="check", dry_run=True)
    hooks = hooks_from(setup)
    notes = hooks.dispatch(call).notes
    hooks.close()
    return {note.plugin: str(note) for note in notes if note.kind == "error"}


def _answer(descriptor: int, config: str | None, enable: list[str], disable: list[str]) -> None:
    findings: list[Finding] = []
    try:
        findings.extend(_findings(Setup(config, None, enable, disable)))
    except BaseException as error:
        findings.append(Finding("problem", sentence(describe(error))))
    os.write(descriptor, json.dumps(findings).encode() + b"\n")
    os._exit(0)  # without waiting for a plugin's threads


if __name__ == "__main__":
    _answer(*json.loads(sys.argv[1]))
