"""Each release is built from git history and used, and its environment is then upgraded to this tree."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tenterhook import __version__
from tenterhook.testing import ScriptedModel
from tests.manual.support import ROOT
from tests.support.clients import HOSTS, bash, denial, goes_on, sample
from tests.support.install import LAUNCHER
from tests.support.plugins import user_config, write
from tests.support.secrets import KEY

RELEASES = {"0.1": "8af61d3", "0.2": "49373cb"}
SETTINGS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
GEMINI_EXTENSION = ".gemini/extensions/tenterhook/hooks/hooks.json"
THEIR_HOOK = {"hooks": [{"type": "command", "command": "echo theirs"}]}
CONFIG = """
    # Mine.
    [agent]
    max_continuations = 3

    [plugins.permissions]
    deny = ["telnet *"]

    [plugins.team-policy]
    test_command = "false"
"""
COUNTER = """
    from tenterhook import hookimpl

    @hookimpl(tool="Bash")
    def pre_tool_use(event):
        if event.tool_input["command"] == "echo count":
            with event.state() as state:
                state["calls"] = state.get("calls", 0) + 1
                return f"Counted to {state['calls']}."
"""

pytestmark = pytest.mark.timeout(900)


class Machine:
    def __init__(self, programs, home):
        self.programs, self.home = programs, home

    def run(self, program, *arguments, **variables):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, env=os.environ | variables, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def tenterhook(self, *arguments):
        return self.run("tenterhook", *arguments)

    def converse(self, replies, *arguments):
        """The messages of our agent's last request."""
        model = ScriptedModel(replies)
        with model.serve() as url:
            flags = ["--disable", "team-policy:stop"]
            self.run(
                "tenterhook", "run", *flags, *arguments, ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="dummy"
            )
        return model.requests[-1]["messages"]

    def commands(self, host, event):
        """Ours, in every file that the client reads."""
        names = [SETTINGS[host], GEMINI_EXTENSION] if host == "gemini" else [SETTINGS[host]]
        files = [json.loads(path.read_text()) for name in names if (path := self.home / name).exists()]
        groups = [group for file in files for group in file.get("hooks", {}).get(event, [])]
        return [handler["command"] for group in groups if group != THEIR_HOOK for handler in group["hooks"]]

    def send(self, host, payload):
        """As the client would, to the one installed command. Each client has a session of its own."""
        [command] = self.commands(host, payload["hook_event_name"])
        text = json.dumps({**payload, "session_id": host})
        done = subprocess.run(command, shell=True, input=text, text=True, capture_output=True)
        assert done.returncode in ((0,) if host == "claude-code" else (0, 2)), done.stderr
        return json.loads(done.stdout or "{}")

    def assert_guarded(self, count):
        for host in HOSTS:
            for command, reason in [
                ("echo count", f"Counted to {count}."),  # needs the trust, the project's config and the state
                ("telnet example.com", "deny list"),
                ("git push -f", "Force-pushes are not allowed here"),
            ]:
                assert reason in denial(host, self.send(host, bash(host, command)))
            assert denial(host, self.send(host, bash(host, "ls"))) is None

    def delete(self, path):
        """Play a call that removes a file."""
        call = {"tool_input": {"command": f"rm {path.name}"}, "tool_use_id": "deletion"}
        assert (
            denial("claude-code", self.send("claude-code", sample("claude-code", "before", **call))) is None
        )
        path.unlink()
        self.send("claude-code", sample("claude-code", "after", **call))

    def is_sent_back_to_work(self, stop):
        return goes_on(self.send("claude-code", sample("claude-code", stop)))

    def audit(self):
        return [json.loads(line) for line in self.tenterhook("audit", "--json").splitlines()]


def check_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, (
        f"This test needs the history back to {commit}: run `git fetch --unshallow`."
    )
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.mark.parametrize("version", RELEASES)
def test_what_a_release_stored_and_installed_keeps_working(version, new_venv, wheel, home, project, tmp_path):
    release, has_checkpoints = check_out(RELEASES[version], tmp_path), version != "0.1"
    example = release / "examples/tenterhook-team-policy"
    machine = Machine(new_venv(example, "pytest", source=release), home)
    for built in list(release.rglob("*.egg-info")):  # or pytest would load the release's entry points
        shutil.rmtree(built)
    assert machine.tenterhook("--version").startswith(f"tenterhook {version}.")

    config = user_config(home, CONFIG)
    write(project / "tenterhook.toml", 'load = ["counter.py"]')
    write(project / "counter.py", COUNTER)
    write(project / "notes", f"The plan, and {KEY}")
    machine.tenterhook("trust")
    for plugin in ("audit", "redact"):
        machine.tenterhook("plugins", "enable", plugin)
    for host, name in SETTINGS.items():
        write(home / name, json.dumps({"hooks": {"SessionStart": [THEIR_HOOK]}}))
        machine.tenterhook("install", host, "--deadline", "77")
    machine.assert_guarded(count=1)
    assert machine.is_sent_back_to_work("Stop") and machine.is_sent_back_to_work("Stop.active")
    history = machine.converse(
        [{"tool": "Bash", "input": {"command": "cat notes"}}, "I read it."], "Read it."
    )
    if has_checkpoints:
        machine.tenterhook("plugins", "enable", "checkpoints")
        machine.delete(write(project / "draft", "A week's work."))
        [saved] = map(json.loads, machine.tenterhook("checkpoints", "--json").splitlines())
    records, config_text = machine.audit(), config.read_text()
    assert "The plan, and [REDACTED" in json.dumps(history) and len(records) > 12

    machine.run("pip", "install", "-q", "--upgrade", wheel)
    assert machine.tenterhook("--version") == f"tenterhook {__version__}\n"

    assert machine.audit() == records
    if has_checkpoints:
        machine.tenterhook("undo", str(saved["id"]), "--yes")
        assert (project / "draft").read_text() == "A week's work."
    assert " 0 would change" in machine.tenterhook("audit", "replay")
    assert machine.is_sent_back_to_work("Stop.active") and not machine.is_sent_back_to_work("Stop.active")
    machine.assert_guarded(count=2)
    continued = machine.converse(["Again."], "--continue", "And now?")
    assert continued[: len(history)] == history and "I read it." in json.dumps(continued[len(history)])
    assert "passed" in machine.run("pytest", "-q", "-p", "no:cacheprovider", example)

    outdated = subprocess.run([machine.programs / "tenterhook", "doctor"], capture_output=True, text=True)
    assert "tenterhook install claude-code" in outdated.stdout and "probe was blocked" in outdated.stdout
    for host, name in SETTINGS.items():
        machine.tenterhook("install", host)
        [command] = machine.commands(host, bash(host, "ls")["hook_event_name"])
        assert "--client-pid" in command and "--deadline 77" in command
        assert json.loads((home / name).read_text())["hooks"]["SessionStart"][0] == THEIR_HOOK
    assert "these events" not in machine.tenterhook("doctor")
    machine.assert_guarded(count=3)
    assert machine.audit()[: len(records)] == records and config.read_text() == config_text

    for host, name in SETTINGS.items():
        machine.tenterhook("uninstall", host)
        assert json.loads((home / name).read_text()) == {"hooks": {"SessionStart": [THEIR_HOOK]}}


def test_an_environment_that_is_rebuilt_on_another_python_needs_no_new_install(wheel, home, tmp_path):
    others = (shutil.which(f"python3.{minor}") for minor in range(11, 20) if minor != sys.version_info.minor)
    working = (each for each in others if each and subprocess.run([each, "-V"]).returncode == 0)
    other = os.environ.get("OTHER_PYTHON") or next(working, None)
    assert other, "Put another version of Python on the PATH, or name it in OTHER_PYTHON."
    machine = Machine(tmp_path / "venv/bin", home)

    def build(python):
        subprocess.run([python, "-m", "venv", "--clear", tmp_path / "venv"], check=True)
        machine.run("pip", "install", "-q", "--no-compile", wheel)

    build(sys.executable)
    machine.tenterhook("install", "claude-code")
    before = (home / LAUNCHER).read_text()
    build(other)
    assert "deny list" in denial("claude-code", machine.send("claude-code", bash("claude-code", "sudo ls")))
    assert denial("claude-code", machine.send("claude-code", bash("claude-code", "ls"))) is None
    assert (home / LAUNCHER).read_text() != before
