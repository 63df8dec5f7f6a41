"""Writing settings files, and firing events as our agent does."""

import json
import shlex
from pathlib import Path

from tenterhook import Hooks, PreToolUse
from tenterhook_plugins.command_hooks import CommandHooks

USER, PROJECT, LOCAL = "~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"


def entry(command, **more):
    return {"type": "command", "command": command, **more}


def group(*hooks, **more):
    return {"hooks": [entry(hook) if isinstance(hook, str) else hook for hook in hooks], **more}


def save(document, path=USER):
    path = Path(path).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
    return str(path)


def configure(*hooks, on="PreToolUse", path=USER, **more):
    return save({"hooks": {on: [group(*hooks, **more)]}}, path)


def specific(on="PreToolUse", **fields):
    return {"hookSpecificOutput": {"hookEventName": on, **fields}}


def prints(*answers):
    """A command that prints these as one JSON object."""
    merged = {key: value for answer in answers for key, value in answer.items()}
    return f"printf '%s\\n' {shlex.quote(json.dumps(merged))}"


def decides(decision, reason="because", **fields):
    return prints(specific(permissionDecision=decision, permissionDecisionReason=reason, **fields))


def rewrites(command):
    return prints(specific(updatedInput={"command": command}))


def fire(kind, plugins=(), *, files=None, host="tenterhook", **fields):
    return Hooks([CommandHooks(files), *plugins]).dispatch(kind(host=host, **fields))


def before(command="ls", plugins=(), **fields):
    return fire(PreToolUse, plugins, tool_name="Bash", tool_input={"command": command}, **fields)


def problems(outcome):
    """What the person is told, apart from progress. The plugin itself never fails."""
    assert not outcome.errors
    return [notice for notice in outcome.notices if not notice.startswith("running ")]


def after(marker, command):
    """Runs `command` once another hook has made the file `marker`."""
    return entry(f"until [ -e {marker} ]; do sleep 0.01; done; {command}", timeout=20)
