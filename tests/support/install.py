"""Clients' settings files, and what `install` and `doctor` make of them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tenterhook
from tenterhook._process.install import installer_of
from tenterhook.hosts import client_named
from tests.support.cli import cli

LAUNCHER = ".local/share/tenterhook/hook"
FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
OWN_FILES = {**FILES, "gemini": ".gemini/extensions/tenterhook/hooks/hooks.json"}
OWN = {"opencode": ".config/opencode/plugins/tenterhook.js", "pi": ".pi/agent/extensions/tenterhook.js"}


def handlers(path):
    events = json.loads(path.read_text())["hooks"]
    return {name: [each for group in groups for each in group["hooks"]] for name, groups in events.items()}


def commands(path):
    return {name: found[-1]["command"] for name, found in handlers(path).items()}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text, indent=2) + "\n")
    return path


def released(host, version="0.1"):
    """The file that a release wrote, naming this environment's program."""
    [path] = Path(__file__).with_name("installed").glob(f"{version}/{host}.*")
    text = path.read_text().replace("/opt/venv/bin", str(Path(sys.executable).parent))
    return text.replace("/opt/venv/site-packages", str(Path(tenterhook.__file__).parents[1]))


def only(command, event="PreToolUse", **more):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command, **more}]}]}}


def fire(command, payload, **options):
    return subprocess.run(
        command, shell=True, input=json.dumps(payload), text=True, capture_output=True, **options
    )


@pytest.fixture
def only_a_stand_in_client(tmp_path, monkeypatch):
    (tmp_path / "claude").write_text("#!/bin/sh\necho 9.9.9")
    (tmp_path / "claude").chmod(0o755)
    for program in ("git", "bash"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))


def problems():
    result = cli("doctor")
    assert result.exit_code == 1 and "All is well" not in result.output
    return result.output


def found(host, level="problem"):
    """What the client's own checks say. This starts no process, so it is quick."""
    installer = installer_of(client_named(host))
    entries = [entry for path in installer.sources() for entry in installer.entries(path)]
    return "\n".join(finding.text for finding in installer.check(entries) if finding.level == level)


PI_SKIPS = {
    "index": ("extensions/index.js", "export default () => {};"),
    "manifest": ("extensions/package.json", {"pi": {"extensions": ["theirs.js"]}}),
    "ignored": ("extensions/.gitignore", "/tenterhook.*\n"),
    "switched off": ("settings.json", {"extensions": ["-extensions/tenterhook.js"]}),
    "excluded": ("settings.json", {"extensions": ["!**/*.js"]}),
}
PI_LOADS = {
    "unignored": ("extensions/.gitignore", "*\n!tenterhook.js\n"),
    "included": ("settings.json", {"extensions": ["!*.js", "+extensions/tenterhook.js"]}),
}


def arrange_pi(home, case):
    name, content = (PI_SKIPS | PI_LOADS)[case]
    put(home / ".pi/agent/extensions/theirs.js", "export default () => {};")
    return put(home / ".pi/agent" / name, content)
