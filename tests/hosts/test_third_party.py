"""Clients from other packages: the example, and ones that misbehave or imitate."""

import runpy
import shutil
import tomllib
from pathlib import Path

import pytest

from tenterhook import Hooks, PreToolUse, TenterhookError
from tenterhook.hosts import Traits, client_named, client_names, clients, traits_of
from tenterhook.testing.conformance import check
from tests.support.cli import cli
from tests.support.clients import answer, bash, denial, hook, local_plugin, request_for, run_hook

EXAMPLE = Path(__file__).parents[2] / "examples/tenterhook-toy"
CALL = {"hook_event_name": "PreToolUse", "tool_name": "shell", "tool_input": {"command": "ls"}}
MIMIC = """
from tenterhook import PreToolUse
from tenterhook.hosts import Client

class Mimic(Client):
    name = title = "mimic"
    events = {"preToolUse": PreToolUse}

    def recognizes(self, payload):
        return "mimic_version" in payload

    def event_name(self, payload):
        return payload.get("hookName")

    def read(self, payload, **known):
        return super().read(payload, tool_name="Bash", tool_input=payload["args"], **known)

    def reply(self, payload, answer):
        return {"refuse": answer.reason}
"""


def provide(site, **targets):
    (folder := site / "extra-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    lines = [f"{name} = {target}" for name, target in targets.items()]
    (folder / "entry_points.txt").write_text("\n".join(["[tenterhook.hosts]", *lines]))


@pytest.fixture
def toy(site):
    shutil.copy(EXAMPLE / "tenterhook_toy.py", site)
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    provide(site, **project["entry-points"]["tenterhook.hosts"])


def test_the_example_gets_install_doctor_and_uninstall(toy, home):
    assert cli("install", "toy").exit_code == 0
    report = cli("doctor")
    assert report.exit_code == 0 and "Toy" in report.output and "the probe was blocked" in report.output
    assert cli("uninstall", "toy").exit_code == 0
    assert not any("tenterhook" in path.read_text() for path in home.glob(".toy/*"))


def test_the_example_gets_the_deadline(toy, home):
    local_plugin(home, "@hookimpl\ndef pre_tool_use(event): time.sleep(60)")
    assert "deadline of 1 s" in denial("toy", run_hook("toy", CALL, "--deadline", "1").reply)


def test_the_example_gets_the_scenarios(toy, home, project):
    """tests/integration/packaging plays them all."""
    agent = runpy.run_path(str(EXAMPLE / "tests/test_toy.py"))["Toy"]()
    assert check("Rewrite a call", agent, home=home, project=project) == "by retry"


def test_the_examples_settings_are_guarded_in_every_host(toy):
    outcome = Hooks.load().dispatch(
        PreToolUse(tool_name="Write", tool_input={"file_path": ".toy/hooks.json"})
    )
    assert outcome.decision == "ask" and "guard-config" in outcome.reason


def test_a_client_that_recognizes_its_payload_takes_it_from_claude_code_alone(site):
    (site / "mimic.py").write_text(MIMIC)
    provide(site, mimic="mimic:Mimic")
    payload = {"hookName": "preToolUse", "mimic_version": 1, "args": {"command": "ls"}}
    assert answer("claude-code", payload, hook("pre_tool_use", lambda event: event.host)) == {
        "refuse": "mimic"
    }
    assert request_for("claude-code", bash("claude-code", "ls", mimic_version=1)).client.name == "claude-code"
    with pytest.raises(TenterhookError, match="not what codex sends"):
        request_for("codex", payload)


@pytest.mark.parametrize(
    ("target", "cause"), [("absent:Client", "No module named"), ("json:loads", "must be a Client")]
)
def test_a_broken_client_blocks_its_own_calls_and_no_others(site, target, cause):
    provide(site, broken=target)
    assert "broken" in client_names() and set(client_names()) - set(clients()) == {"broken"}
    with pytest.raises(TenterhookError, match=cause):
        client_named("broken")
    done = run_hook("broken", CALL)
    assert done.returncode == 2 and cause.encode() in done.stderr


def test_traits_are_known_for_any_host():
    hosts = ("claude-code", "claude-agent-sdk", "codex", "gemini", "langchain")
    assert [traits_of(host).can_ask for host in hosts] == [True, True, False, False, False]
    assert [traits_of(host).runs_claude_hooks for host in hosts] == [True, False, False, False, False]
    assert traits_of("langchain") == Traits() and traits_of("tenterhook").own_agent


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_a_call_is_blocked_when_pluggy_is_broken(host, site):
    (site / "pluggy.py").write_text("raise ImportError('pluggy is broken')")
    done = run_hook(host, bash(host, "ls"))
    assert done.returncode == 2 and b"pluggy is broken" in done.stderr


def test_a_call_is_blocked_when_the_entry_points_are_lost(site):
    (folder := site / "tenterhook-99.dist-info").mkdir()  # which hides the real one
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: tenterhook\nVersion: 99\n")
    (folder / "entry_points.txt").write_text("[console_scripts]\ntenterhook = tenterhook.__main__:main\n")
    done = run_hook("claude-code", bash("claude-code", "ls"))
    assert done.returncode == 2 and b"Reinstall tenterhook" in done.stderr


def test_two_clients_of_one_name_are_an_error_that_names_both(site):
    provide(site, **{"claude-code": "mimic:Mimic"})
    with pytest.raises(TenterhookError, match="extra and tenterhook"):
        client_named("claude-code")
