"""Examines a client's settings, and tries the hook command that they hold."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from tenterhook._errors import TenterhookError
from tenterhook._loading import config as _config
from tenterhook._process import complaints
from tenterhook._process.request import DEADLINE_SECONDS, PROBE_REASON, PROBE_SESSION
from tenterhook._process.settings import Client, Settings, sees_everything
from tenterhook._storage.trust import is_trusted
from tenterhook.hosts._client import Json

_DEADLINE_OPTION = r" --deadline[ =](\d+(?:\.\d+)?)"


class Finding(NamedTuple):
    level: Literal["ok", "info", "warning", "problem"]
    text: str


def examine(client: Client) -> Iterator[Finding]:
    """Nothing, if the client's settings don't mention us."""
    paths = [client.path(project=False), client.path(project=True)]
    if client.host == "claude-code":
        paths.append(os.path.abspath(".claude/settings.local.json"))
    files = []
    for path in dict.fromkeys(paths):
        try:
            files.append(Settings(path))
        except TenterhookError as error:
            yield Finding("warning", f"{error} Any hooks in it were not checked.")
    installed = [file for file in files if any(map(file.ours, client.handlers(None)))]
    for file in installed:
        yield Finding("ok", f"installed in {file.path}")
        yield from _examine_file(client, file)
    if len(installed) > 1:
        yield Finding("warning", "It is installed more than once, so plugins may see each event twice.")
    if installed:
        yield from _switches(client, files, installed)
        yield Finding("info", _version(client))
    if complaint := complaints.recall(client.host):
        yield Finding(
            "problem",
            f"{complaint}\nThis clears with the next call that is readable, or on installing again.",
        )


def _examine_file(client: Client, file: Settings) -> Iterator[Finding]:
    is_users = file.path == client.path(project=False)
    again = f"Run `tenterhook install {client.host}{'' if is_users else ' --project'}`."
    wanted, event = client.handlers(None), _before_tool(client)
    found = {name: [each for group, each in file.ours(name) if sees_everything(group)] for name in wanted}
    if missing := [name for name in wanted if not found[name]]:
        yield Finding("problem", f"It misses some or all of these events: {', '.join(missing)}. {again}")
    if client.host == "claude-code" and not _is_well_formed(file.data["hooks"].get(event, [])):
        yield Finding(
            "problem", f"A {event} entry is malformed, so Claude Code drops every hook in the file."
        )
    for handler in found[event][:1]:
        command, timeout = handler["command"], handler.get("timeout")
        deadline = float(given[1]) if (given := re.search(_DEADLINE_OPTION, command)) else DEADLINE_SECONDS
        if handler.get("async") or (
            isinstance(timeout, int | float) and timeout <= deadline * client.timeout_unit
        ):
            yield Finding("problem", f"{client.title} would not wait for a slow plugin's answer. {again}")
        # A cloned repository's settings can name any program.
        if is_users or is_trusted(".") or re.sub(_DEADLINE_OPTION, "", command) == wanted[event]["command"]:
            yield _probe(client, command, deadline, again)
        else:
            yield Finding(
                "problem",
                f"Did not try `{command}`: this installation did not write it, and the folder is not "
                f"trusted. {again} Or read it, and run `tenterhook trust`.",
            )


def _before_tool(client: Client) -> str:
    return "BeforeTool" if client.host == "gemini" else "PreToolUse"


def _is_well_formed(groups: Any) -> bool:
    try:
        return all(
            isinstance(group.get("matcher", ""), str)
            and all(
                isinstance(each.get("timeout", 1), int | float)
                and (each["type"] != "command" or isinstance(each["command"], str))
                for each in group["hooks"]
            )
            for group in groups
        )
    except (AttributeError, KeyError, TypeError):
        return False


def _probe(client: Client, command: str, deadline: float, again: str) -> Finding:
    """Put a call to the command as the client would. Nothing runs the call, and nothing stores it."""
    payload = {
        "hook_event_name": _before_tool(client),
        "session_id": PROBE_SESSION,
        "cwd": os.getcwd(),
        "tool_name": "run_shell_command" if client.host == "gemini" else "Bash",
        "tool_input": {"command": "echo tenterhook doctor"},
    }
    environment = {**os.environ, "CLAUDE_PROJECT_DIR": os.getcwd(), "GEMINI_PROJECT_DIR": os.getcwd()}
    gates = ""
    for _ in range(2):  # the first run may have to fill caches
        started = time.perf_counter()
        try:
            done = subprocess.run(
                command,
                shell=True,
                input=json.dumps(payload).encode(),
                env=environment,
                capture_output=True,
                timeout=deadline + 5,
            )
        except subprocess.TimeoutExpired:
            return Finding("problem", f"`{command}` gave no answer to the probe. {again}")
        milliseconds = (time.perf_counter() - started) * 1000
        if (reason := _denial(client, done.stdout)) is None:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()[-500:] or "nothing"
            return Finding("problem", f"`{command}` exited with {done.returncode} and said {said}\n{again}")
        if not reason.startswith(PROBE_REASON):
            return Finding("problem", f"The probe met a failure: {reason}")
        gates = reason.removeprefix(PROBE_REASON)
    if not gates:
        return Finding("problem", "The command works, but no plugin guards tool calls.")
    return Finding("ok", f"the probe was blocked; a call takes {milliseconds:.0f} ms, guarded by {gates}")


def _denial(client: Client, stdout: bytes) -> str | None:
    with suppress(ValueError, LookupError, TypeError):
        reply: Json = json.loads(stdout)
        if client.host == "gemini":
            decision, reason = reply["decision"], reply["reason"]
        else:
            specific = reply["hookSpecificOutput"]
            decision, reason = specific["permissionDecision"], specific["permissionDecisionReason"]
        return str(reason) if decision == "deny" else None
    return None


def _switches(client: Client, files: list[Settings], installed: list[Settings]) -> Iterator[Finding]:
    """The client's own ways to keep a hook from running."""
    if client.host == "codex":
        yield from _codex_switches(os.path.join(client.user_folder(), "config.toml"), installed)
        return
    commands = [each["command"] for file in installed for _, each in file.ours(_before_tool(client))]
    for file in files:
        if file.data.get("disableAllHooks") is True or _at(file.data, "hooksConfig", "enabled") is False:
            yield Finding("problem", f"{file.path} switches all hooks off.")
        disabled = _at(file.data, "hooksConfig", "disabled")
        if isinstance(disabled, list) and any(command in disabled for command in commands):
            yield Finding("problem", f"{file.path} lists our hook in hooksConfig.disabled.")


def _codex_switches(path: str, installed: list[Settings]) -> Iterator[Finding]:
    config = _config._parse(path) if os.path.exists(path) else {}
    if _at(config, "features", "hooks") is False:
        yield Finding("problem", f"{path} switches all hooks off.")
    for file in installed:
        for group, handler in file.ours("PreToolUse"):
            position = f"{file.data['hooks']['PreToolUse'].index(group)}:{group['hooks'].index(handler)}"
            state = _at(config, "hooks", "state", f"{file.path}:pre_tool_use:{position}")
            if _at(state, "enabled") is False:
                yield Finding("problem", "Our hook is switched off in Codex. Switch it on in /hooks.")
            elif not _at(state, "trusted_hash"):
                yield Finding("warning", "Codex skips the hooks until you trust them: run /hooks in it.")


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _version(client: Client) -> str:
    if (program := shutil.which(client.program)) is None:
        return f"`{client.program}` is not on the PATH"
    try:
        printed = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        return f"{program} does not tell its version"
    return f"version {printed.decode(errors='replace').strip()[:80]}"
