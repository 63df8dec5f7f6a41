"""The real opencode and pi, headless. They are slow to start, so each run checks several things."""

import json
import shutil
import sys

import pytest

from tests.integration.clients.javascript_drivers import Opencode, Pi, put
from tests.support.install import LAUNCHER, PI_LOADS, PI_SKIPS, arrange_pi
from tests.support.real_clients import LINE, guard, made, refused, runs
from tests.support.secrets import KEY
from tests.support.worker import does

both = pytest.mark.parametrize("kind", [Opencode, Pi])
RECORD = """
import json, os

@hookimpl
def observe(event):
    with open(os.path.expanduser("~/seen"), "a") as file:
        print(json.dumps([event.hook_event_name, getattr(event, "tool_name", None), os.getpid()]), file=file)
"""
POLICY = """
@hookimpl(tool="Bash")
def rewrite_input(event):
    return {"command": event.tool_input["command"] + " again"}

@hookimpl(tool="Write|Edit")
def pre_tool_use(event):
    return "Not that file." if event.writes("kept.txt") else None
"""
SERVER = f"""
from mcp.server.mcpserver import MCPServer

server = MCPServer("demo")

@server.tool()
def lookup() -> str:
    return "the key is {KEY}"

server.run()
"""


def recorded(client):
    return [json.loads(line) for line in (client.home / "seen").read_text().splitlines()]


@both
def test_two_files_give_one_verdict_from_one_worker(kind, home, project):
    client = kind(home, project)
    guard(client, RECORD + POLICY, enable=["redact"])
    client.install("--shared")
    (home / "bin").mkdir()
    (home / "bin/tenterhook").symlink_to(shutil.which("tenterhook", path=sys.prefix + "/bin"))
    client.environment["PATH"] += f":{home}/bin"
    put(home / ".pi/agent/trust.json", {str(project): True})
    missing = {"tool": "read", "input": {"path": KEY, "filePath": KEY}}
    run = client.run([client.bash("echo once"), client.write("kept.txt", "x"), missing])
    assert run.results[0].strip() == "once again" and "Not that file." in run.results[1]
    assert "[REDACTED:" in run.results[2] and KEY not in run.results[2] and made(client) == []
    events, _, processes = zip(*recorded(client), strict=True)
    tools = ["PreToolUse", "PostToolUse", "PreToolUse", "PreToolUse", "PostToolUseFailure"]
    assert list(events) == ["SessionStart", "UserPromptSubmit", *tools, "Stop", "SessionEnd"]
    assert len(set(processes)) == 1


@both
def test_the_person_approves_a_call_and_an_agents_command_cannot(kind, home, project):
    client = kind(home, project)
    phrase = refused(client)
    calls = [client.bash("env > variables"), client.bash(LINE), client.bash(LINE)]
    run = client.run(calls, phrase, resume=True)
    assert runs(client) == 1 and "Make it again" in run.received and LINE in run.shown
    lines = (project / "variables").read_text().splitlines()
    client.environment |= dict(
        line.split("=", 1) for line in lines if line.startswith(("PI_SESSION_ID", "TENTER"))
    )
    again = run.results[-1].split("`")[1]
    run = client.run([client.bash(LINE)], again, resume=True)
    assert runs(client) == 1 and "an agent's command started" in run.shown


@both
def test_when_tenterhook_goes_missing_output_is_withheld_and_calls_are_blocked(kind, home, project):
    client = kind(home, project)
    guard(client)
    (home / ".config/tenterhook/config.toml").write_text('disable = ["permissions"]\n')
    (project / ".remove.sh").write_text(f"rm {home / LAUNCHER}")
    run = client.run([client.bash("sh .remove.sh; expr 1230 + 4"), client.bash("touch ran")])
    assert "Output withheld" in run.results[0] and "1234" not in run.results[0]
    assert "tenterhook failed" in run.results[1] and made(client) == [] and len(run.requests) == 3


def test_opencode_keeps_a_refusal_in_the_conversation_but_does_not_send_it_to_the_model(home, project):
    client = Opencode(home, project)
    guard(client, does('return "Not today." if "no" in event.prompt else None', "user_prompt_submit"))
    client.run([], "no")
    run = client.run([], "go", resume=True)
    assert run.requests and "Not today." not in run.received
    stored = b"".join(path.read_bytes() for path in (home / ".local/share/opencode").glob("*.db*"))
    assert b"[tenterhook] Not today." in stored


def test_opencodes_patches_and_mcp_tools_and_a_stop_that_it_cannot_wait_for(home, project):
    client = Opencode(home, project)
    client.model_name = "gpt-5.4"
    unfinished = '\n@hookimpl\ndef stop(event):\n    return "The tests fail."\n'
    guard(client, RECORD + POLICY + unfinished, enable=["redact"])
    (home / "server.py").write_text(SERVER)
    lookup, _ = client.mcp(sys.executable, str(home / "server.py"), tool="lookup")
    patches = [f"*** Begin Patch\n*** Add File:{name}\n+x\n*** End Patch" for name in ("kept.txt", "a.txt")]
    run = client.run([*({"tool": "apply_patch", "input": {"patchText": each}} for each in patches), lookup])
    assert made(client) == ["a.txt"] and "Not that file." in run.results[0]
    assert KEY not in run.received and "the key is [REDACTED:" in run.results[2]
    assert "mcp__demo__lookup" in [tool for _, tool, _ in recorded(client)]
    assert "a plugin wants more work: The tests fail." in run.shown


@pytest.mark.parametrize("case", PI_SKIPS | PI_LOADS)
def test_pi_skips_the_file_just_when_doctor_says_so(case, home, project):
    client = Pi(home, project)
    guard(client, RECORD)
    arrange_pi(home, case)
    assert client.run([]).requests and (home / "seen").exists() == (case in PI_LOADS)
