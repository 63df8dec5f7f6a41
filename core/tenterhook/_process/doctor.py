"""Makes `doctor`'s checks: of each client's entries, of the launcher, and of config and plugins."""

import json
import os
import re
import shlex
import shutil
import socket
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
from tenterhook._process.handover import DEADLINE_SECONDS
from tenterhook._process.install import (
    command_of,
    deadline_of,
    installer_of,
    launched_installation,
    launcher_path,
    launcher_text,
    this_installation,
)
from tenterhook._process.judge import unwritable_warning
from tenterhook._process.request import PROBE_REASON, PROBE_SESSION
from tenterhook._trust import is_trusted
from tenterhook.files import file_text, user_config_path
from tenterhook.hosts import Client
from tenterhook.hosts._hook_command import (
    FROM_PATH,
    LAUNCHER_OR_PATH,
    THROUGH_LAUNCHER,
    HookCommand,
    runs_only,
)
from tenterhook.hosts.install import Entry, Finding, Installer

_LAUNCHED = (THROUGH_LAUNCHER, LAUNCHER_OR_PATH)
_GATES = re.compile(re.escape(PROBE_REASON) + r'([^\n"\\]*)')


def check_client(client: Client) -> Iterator[Finding]:
    """Examine a client's settings, and try the entries in them. Say nothing of a client that is absent."""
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
            yield from _check_file(installer, entries, scope)
            everywhere += entries
    yield from installer.check(everywhere)
    if not everywhere:
        if shutil.which(client.program):
            advice = f"Run `tenterhook install {client.name}`."
            yield Finding("warning", f"{client.title} is on the PATH, and is not guarded. {advice}")
        return
    copies = Counter((each.event, command_of(each).scope or "user") for each in everywhere)
    if max(copies.values()) > 1:
        advice = "Run `tenterhook install` again for each file."
        yield Finding("warning", f"It is installed more than once, so plugins may see events twice. {advice}")
    if not client.verified:
        yield Finding("info", unverified_notice(client))
    if client.program:
        yield Finding("info", _version(client.program))


def unverified_notice(client: Client) -> str:
    return (
        f"Support for {client.title} is unverified: it follows the documentation, and has not been run in "
        f"{client.title} itself. See that a call is blocked there before you rely on it."
    )


def _unreadable(path: str, error: TenterhookError) -> Finding:
    text = file_text(path)
    if text is None or "tenterhook" in text:
        return Finding("problem", f"{error} The client may be skipping our hooks in it.")
    return Finding("warning", f"{error} Any hooks in it were not checked.")


def _check_file(installer: Installer, entries: Sequence[Entry], scope: str) -> Iterator[Finding]:
    client = installer.client
    again = _how_to_reinstall(client, entries, scope)
    whole = [each for each in entries if each.event in client.events and not each.partial]
    if missing := [event for event in client.events if all(each.event != event for each in whole)]:
        yield Finding("problem", f"It misses some or all of these events: {', '.join(missing)}. {again}")
    guards = [each for each in whole if is_guarded(client.events[each.event])]
    if any(each.timeout is not None and each.timeout <= deadline_of(command_of(each)) for each in guards):
        yield Finding("problem", f"{client.title} would not wait for a slow plugin's answer. {again}")
    if any(command.alone and command.program not in _LAUNCHED for command in map(command_of, whole)):
        yield Finding("warning", f"Its entries don't use the launcher, which outlasts a rebuild. {again}")
    for entry in _distinct(client, whole):
        command = command_of(entry)
        remedy = again if command.alone else f"It does more than run tenterhook, so edit it in {entry.path}."
        if _needs_path(command) and not shutil.which("tenterhook"):
            yield Finding("problem", f"`tenterhook` is not on the PATH, so {client.title} cannot start it.")
        # A cloned repository's settings can name any program.
        elif scope != "project" or is_trusted(".") or runs_only(entry.command, _own_programs()):
            yield from _probe(installer, entry, remedy)
        else:
            yield Finding(
                "problem",
                f"Did not try `{entry.command}`: this installation did not write it, and the folder is not "
                f"trusted. {remedy} Or read it, and run `tenterhook trust`.",
            )


def _how_to_reinstall(client: Client, entries: Sequence[Entry], scope: str) -> str:
    if scope == "system":
        return "Tell whoever manages it."
    if any(entry.shared for entry in entries):
        return f"Run `tenterhook install {client.name} --shared`."
    return f"Run `tenterhook install {client.name}{' --project' if scope == 'project' else ''}`."


def _distinct(client: Client, entries: Sequence[Entry]) -> list[Entry]:
    """Pick one entry for each way of starting us. A longer script is tried only on the event it expects."""
    found: dict[HookCommand, Entry] = {}
    for entry in sorted(entries, key=lambda each: client.events[each.event] is not PreToolUse):
        command = command_of(entry)
        if command.alone or client.events[entry.event] is PreToolUse:
            found.setdefault(command._replace(refusal=None), entry)
    return list(found.values())


def _needs_path(command: HookCommand) -> bool:
    """Say whether a command looks for `tenterhook` on the PATH that we see."""
    if command.program == LAUNCHER_OR_PATH:
        return not launcher_path().exists()
    return command.program == FROM_PATH and not command.variables


def _own_programs() -> list[str]:
    """List the ways to start the person's own tenterhook."""
    own = this_installation()
    return [
        *_LAUNCHED,
        FROM_PATH,
        shlex.join([own.python, "-I", "-S", own.relay]),
        shlex.join([own.python, "-m", "tenterhook", "hook"]),
        shlex.join([own.script, "hook"]),
        shlex.join([os.path.join(os.path.dirname(own.python), "tenterhook"), "hook"]),
    ]


def _version(name: str) -> str:
    """Ask a client for its version."""
    if (program := shutil.which(name)) is None:
        return f"`{name}` is not on the PATH"
    try:
        printed = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        return f"{program} does not tell its version"
    return f"version {printed.decode(errors='replace').strip()[:80]}"


# The probe


def _probe(installer: Installer, entry: Entry, remedy: str) -> Iterator[Finding]:
    """Put a call to an entry, and read the reply as the client would. Nothing runs the call or stores it."""
    name = f"The {entry.event} entry"
    started = time.perf_counter()
    try:
        done = _run_as_client(installer, entry)
    except subprocess.TimeoutExpired:
        yield Finding("problem", f"{name} gave no answer to the probe. {remedy}")
        return
    milliseconds = (time.perf_counter() - started) * 1000
    try:
        texts, is_json = list(_texts(json.loads(done.stdout or "{}"))), True
    except ValueError:
        texts, is_json = [], False

    # Only a block carries this reason, so it is proof in any client's shape of reply.
    blocked = _GATES.search(f"{done.stdout}\n{done.stderr}")
    if blocked and not is_json:
        finding = _stray_output(installer.client, entry, done, remedy)
        yield finding
        if finding.level == "problem":
            return
    if not blocked and texts:
        yield Finding("problem", f"The probe met a failure: {max(texts, key=len)}")
    elif not blocked or not (done.returncode == 2 or (done.returncode == 0 and texts)):
        said = (done.stderr or done.stdout).strip()[-500:] or "nothing"
        yield Finding("problem", f"{name} exited with {done.returncode} and said: {said}\n{remedy}")
    elif not blocked[1]:
        yield Finding("problem", "The command works, but no plugin guards tool calls.")
    else:
        timing = f"a first call takes {milliseconds:.0f} ms"
        yield Finding("ok", f"the probe was blocked; {timing}, guarded by {blocked[1]}")


def _run_as_client(installer: Installer, entry: Entry) -> subprocess.CompletedProcess[str]:
    # Node gives a child a socket for its input, and that makes bash read ~/.bashrc.
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(json.dumps(installer.probe(PROBE_SESSION)).encode())
        ours.shutdown(socket.SHUT_WR)
        return subprocess.run(
            installer.invocation(entry),
            stdin=theirs.fileno(),
            env={**os.environ, **dict.fromkeys(installer.project_variables, os.getcwd())},
            capture_output=True,
            errors="replace",
            timeout=deadline_of(command_of(entry)) + 5,
        )


def _stray_output(
    client: Client, entry: Entry, done: subprocess.CompletedProcess[str], remedy: str
) -> Finding:
    """Report text that was printed beside the reply. Only a block by exit status survives it."""
    stray = (done.stdout.partition('{"')[0].strip() or done.stdout.rpartition("}")[2].strip())[:100]
    cause = f"Something prints {stray!r} when {client.title} starts a hook, such as a shell's start-up file."
    if done.returncode == 2 and command_of(entry).program in _LAUNCHED:
        return Finding("warning", f"{cause} Blocks hold, but notices and context are lost until it is quiet.")
    return Finding(
        "problem", f"{cause} That voids replies, and so defeats the guard. Make it quiet. {remedy}"
    )


def _texts(reply: object) -> Iterator[str]:
    if isinstance(reply, str):
        yield reply
    elif isinstance(reply, dict):
        for value in reply.values():
            yield from _texts(value)


# The launcher


def check_launcher() -> Iterator[Finding]:
    """Check that the launcher is intact and starts this installation. The probes show if one is lacking."""
    path = launcher_path()
    if not path.exists():
        return
    advice = "`tenterhook install HOST` makes it start this one."
    launched = launched_installation()
    if launched and not launched.is_same_as(this_installation()):
        other = f"another copy of tenterhook, {launched.script}, whose plugins may differ from those above"
        yield Finding("warning", f"{path} starts {other}. {advice}")
    elif launched is None or path.read_bytes() != launcher_text(launched):
        yield Finding("problem", f"{path} is not as this copy of tenterhook writes it. {advice}")
    else:
        yield Finding("ok", f"{path} starts this copy of tenterhook")


# Config and plugins


def check_plugins(config: str | None, enable: Sequence[str], disable: Sequence[str]) -> list[Finding]:
    """Load and try the config and plugins in another process, since a plugin may exit or hang."""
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


def _check_setup(setup: Setup) -> Iterator[Finding]:
    user_file = user_config_path()
    yield Finding("info", f"your config: {user_file}{'' if os.path.exists(user_file) else ' (none)'}")
    yield Finding("info", f"project config: {setup.project_file or 'none'}")
    folder = os.path.dirname(setup.project_file) if setup.project_file else os.getcwd()
    if (trusted := is_trusted(folder)) or setup.project_file:
        yield Finding("info", f"{folder} is {'' if trusted else 'not '}trusted")
    if setup.untrusted is not None:
        yield Finding("problem", f"{setup.untrusted} Until then, clients go on without them.")
    of_plugins = [plugin.failure for plugin in setup.plugins.values()]  # which are reported below
    yield from (Finding("problem", str(error)) for error in setup.errors if error not in of_plugins)
    yield from (Finding("warning", notice) for notice in setup.notices)
    if warning := unwritable_warning():
        yield Finding("problem", warning)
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
    """Put a call that would write a file to the plugins, since one that loads may still not work."""
    call = PreToolUse(tool_name="Bash", tool_input={"command": "touch probe"}, host="check", dry_run=True)
    hooks = hooks_from(setup)
    notes = hooks.dispatch(call).notes
    hooks.close()
    return {note.plugin: str(note) for note in notes if note.kind == "error"}


def _write_findings(descriptor: int, config: str | None, enable: list[str], disable: list[str]) -> None:
    findings: list[Finding] = []
    try:
        findings.extend(_check_setup(Setup(config, None, enable, disable, workstation=True)))
    except BaseException as error:
        findings.append(Finding("problem", sentence(describe(error))))
    os.write(descriptor, json.dumps(findings).encode() + b"\n")
    os._exit(0)  # without waiting for a plugin's threads


if __name__ == "__main__":
    _write_findings(*json.loads(sys.argv[1]))
