"""Payloads that the real clients sent, and each client's reading of a reply."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook import Hooks, hookimpl
from tenterhook._process import judge
from tenterhook._process.request import Request, parse_options
from tenterhook._stores import FileStore

HOSTS = ("claude-code", "codex", "gemini")
SAMPLES = {host: json.loads((Path(__file__).parent / f"payloads/{host}.json").read_text()) for host in HOSTS}
_KINDS = {
    "before": ("PreToolUse.Bash", "BeforeTool.run_shell_command"),
    "after": ("PostToolUse.Bash", "AfterTool.run_shell_command"),
    "prompt": ("UserPromptSubmit", "BeforeAgent"),
    "stop": ("Stop", "AfterAgent"),
}
every_host = pytest.mark.parametrize("host", HOSTS)


def sample(host, name, **changes):
    """A recorded payload, by its own name or a key of _KINDS, moved to the working directory."""
    name = _KINDS[name][host == "gemini"] if name in _KINDS else name
    return {
        **json.loads(json.dumps(SAMPLES[host][name]).replace("/home/user/project", os.getcwd())),
        **changes,
    }


def bash(host, command, **changes):
    return sample(host, "before", tool_input={"command": command}, **changes)


def request_for(host, payload):
    return Request(parse_options(["--host", host]), json.dumps(payload).encode())


def answer(host, payload, *plugins):
    """The reply as the client gets it, made in this process. Like a new process, it has new Hooks."""
    return json.loads(
        judge.answer(request_for(host, payload), Hooks(plugins, store=FileStore())).reply.stdout or "{}"
    )


def exit_of(host, payload, *plugins):
    """The status and the stderr of that reply."""
    reply = judge.answer(request_for(host, payload), Hooks(plugins, store=FileStore())).reply
    return reply.status, reply.stderr.decode()


def failure(host, payload):
    """The reply for when the plugins give none."""
    return json.loads(judge.failure(request_for(host, payload), "It broke.").reply.stdout or "{}")


def hook(name, function, **options):
    """A plugin with one hookimpl."""
    return type("plugin", (), {name: hookimpl(**options)(lambda self, event: function(event))})()


def run_hook(host, payload, *arguments, **environment):
    """The real process. `.reply` is its JSON."""
    done = subprocess.run(
        [sys.executable, "-m", "tenterhook", "hook", "--host", host, *arguments],
        input=payload if isinstance(payload, bytes) else json.dumps(payload, ensure_ascii=False).encode(),
        env={**os.environ, **environment},
        capture_output=True,
    )
    done.reply = json.loads(done.stdout or "{}")
    return done


def local_plugin(home, source, config=""):
    """Put a plugin named `mine` into the user's config."""
    folder = home / ".config/tenterhook"
    folder.mkdir(parents=True, exist_ok=True)
    imports = "import atexit, ctypes, os, re, subprocess, sys, time\nfrom tenterhook import hookimpl\n"
    (folder / "mine.py").write_text(imports + source)
    (folder / "config.toml").write_text(f'load = ["mine.py"]\n{config}')


def denial(host, reply):
    """The reason, if this client would refuse the call."""
    assert None not in [*reply.values(), *reply.get("hookSpecificOutput", {}).values()]
    if host == "gemini":
        return reply["reason"] if reply.get("decision") == "deny" else None
    specific = reply.get("hookSpecificOutput", {})
    if specific.get("permissionDecision") != "deny":
        return None
    assert specific["hookEventName"] == "PreToolUse"
    if host == "codex":
        assert reply.keys() <= {"hookSpecificOutput", "systemMessage"}
        assert specific["permissionDecisionReason"].strip() and "updatedInput" not in specific
    return specific["permissionDecisionReason"]


def goes_on(reply):
    """Whether a reply to a stop keeps the agent working."""
    return reply.get("continue", True) and bool(reply.keys() & {"decision", "hookSpecificOutput"})
