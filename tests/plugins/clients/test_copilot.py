"""Copilot's protocol. The CLI's payloads are recorded, and VS Code's follow its documentation."""

import json
import os
import threading
from pathlib import Path

import pytest

from tenterhook import Hooks, PostToolUseFailure
from tenterhook._process.judge import answer as judged
from tests.support import clients
from tests.support.cli import cli
from tests.support.clients import answer, hook, local_plugin, request_for, run_hook
from tests.support.install import put

RECORDED = (Path(__file__).parents[2] / "support/payloads/copilot.json").read_text()
PATCH = "*** Begin Patch\n*** Delete File: a\n*** Add File: b\n+x\n*** End Patch\n"
either_name = pytest.mark.parametrize("host", ["copilot", "claude-code"])


def sample(name, **changes):
    return json.loads(RECORDED.replace("/home/user/project", os.getcwd()))[name] | changes


def call(tool, tool_input):
    return sample("PreToolUse.Bash", tool_name=tool, tool_input=tool_input)


def in_vs_code(tool, tool_input, **changes):
    return call(tool, tool_input) | {"tool_use_id": "t1", "transcript_path": "/t.jsonl", **changes}


def events(payload, host="copilot"):
    return request_for(host, payload).events


def denial(reply):
    return clients.denial("copilot", reply)


@either_name
def test_every_recorded_payload_is_read_and_no_harmless_one_is_refused(host):
    hooks = Hooks.load()
    for name in json.loads(RECORDED):
        request = request_for(host, sample(name))
        assert {event.host for event in request.events} == (set() if name == "Stop.subagent" else {"copilot"})
        if request.events:
            kind = name.partition(".")[0] + ("Failure" if name == "PostToolUse.Bash.nonzero" else "")
            assert request.events[0].hook_event_name.lower() == kind.lower()
            assert b"deny" not in judged(request, hooks).reply.stdout, name


def test_claude_code_keeps_its_own_payloads_even_inside_copilot(monkeypatch):
    monkeypatch.setenv("COPILOT_CLI", "1")
    for name in clients.SAMPLES["claude-code"]:
        assert request_for("claude-code", clients.sample("claude-code", name)).client.name == "claude-code"


@either_name
@pytest.mark.parametrize(
    "payload",
    [
        lambda: call("Bash", {"command": "sudo rm -rf /"}),
        lambda: sample("preToolUse.bash", toolArgs='{"command": "sudo rm -rf /"}'),
        lambda: call("Read", {"path": ".env", "file_path": "harmless"}),
        lambda: call("Grep", {"pattern": "KEY", "paths": ["src", ".env"]}),
        lambda: call("Write", {"path": ".github/hooks/mine.json", "file_text": "{}"}),
        lambda: call("Edit", {"path": "~/.copilot/settings.json", "old_str": "a", "new_str": "b"}),
        lambda: call("Edit", PATCH.replace("File: b", "File: .cursor/hooks.json")),
        lambda: call("Bash", {"command": "rm ~/.copilot/hooks/tenterhook.json"}),
        lambda: in_vs_code("run_in_terminal", {"command": "sudo rm -rf /"}),
        lambda: in_vs_code("create_and_run_task", {"task": {"command": "sudo", "args": ["rm", "-rf", "/"]}}),
        lambda: in_vs_code("read_file", {"filePath": f"file://{os.getcwd()}/%2Eenv"}),
        lambda: in_vs_code("apply_patch", {"input": PATCH.replace("File: b", "File: tenterhook.toml")}),
        lambda: in_vs_code(
            "multi_replace_string_in_file",
            {"replacements": [{"filePath": "a"}, {"filePath": "tenterhook.toml"}]},
        ),
    ],
)
def test_the_gate_stops_a_call_in_any_spelling(host, payload):
    reply = json.loads(judged(request_for(host, payload()), Hooks.load()).reply.stdout)
    assert reply["permissionDecision"] == reply["hookSpecificOutput"]["permissionDecision"] in ("deny", "ask")
    assert "malformed" not in reply["permissionDecisionReason"]


def test_a_workflow_and_a_plan_may_be_written(home):
    for path in (".github/workflows/ci.yml", f"{home}/.copilot/session-state/1/plan.md"):
        assert not judged(
            request_for("copilot", call("Write", {"path": path, "file_text": "x"})), Hooks.load()
        ).reply.stdout


def test_calls_have_claude_codes_names_and_fields(home, project):
    put(home / ".copilot/mcp-config.json", {"mcpServers": {"my": {}, "my-db": {}}})
    names = ("my-db-drop-table", "other-list", "my-db/drop", "mcp_db_drop_table", "read_bash")
    assert [events(call(name, {}))[0].tool_name for name in names] == [
        "mcp__my-db__drop-table",
        "mcp__other__list",
        "mcp__my-db__drop",
        "mcp__db__drop_table",
        "read_bash",
    ]
    [write] = events(call("Write", {"path": "b", "file_text": "x", "content": "y", "deletes": True}))
    assert write.tool_input == {"file_path": str(project / "b"), "content": "x"}
    assert [each.writes() for each in events(call("Edit", PATCH))] == [
        (str(project / name),) for name in "ab"
    ]
    fetches = events(in_vs_code("fetch_webpage", {"urls": ["https://a.test", "https://b.test"]}))
    assert [each.tool_input["url"] for each in fetches] == ["https://a.test", "https://b.test"]


@pytest.mark.parametrize(("mode", "in_background"), [("async", True), ("sync", None)])
def test_a_command_in_async_mode_is_one_in_the_background(mode, in_background):
    [event] = events(call("bash", {"command": "make", "mode": mode}))
    assert event.tool_input.get("run_in_background") is in_background


def test_a_subagent_acts_in_its_parents_session():
    [prompt], [start] = events(sample("UserPromptSubmit.subagent")), events(sample("SessionStart"))
    assert (prompt.session_id, prompt.source, start.source) == (start.session_id, "agent", "startup")


@pytest.mark.parametrize("change", [{"tool_input": "ls"}, {"tool_input": None}, {"tool_name": None}])
def test_a_malformed_call_is_blocked_with_the_cause(change):
    done = run_hook("copilot", sample("PreToolUse.Bash", **change))
    assert done.returncode == 2 and b"is not what copilot sends" in done.stderr


def test_a_rewrite_goes_back_in_its_own_fields_and_approves_nothing(project):
    plugin = hook("rewrite_input", lambda event: {**event.tool_input, "content": "new"})
    reply = answer("copilot", sample("PreToolUse.Write"), plugin)
    rewritten = {"path": str(project / "b.txt"), "file_text": "new"}
    assert reply == {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": rewritten}}


def test_a_question_with_a_rewrite_is_refused_and_the_new_call_is_asked_about():
    plugins = (
        hook("rewrite_input", lambda event: {"command": f"nice {event.tool_input['command']}"}),
        hook("pre_tool_use", lambda event: event.ask("Are you sure?")),
    )
    plugins[1].__class__.__name__ = "asker"
    reason = denial(answer("copilot", call("Bash", {"command": "make"}), *plugins))
    assert "Are you sure?" in reason and reason.endswith("\nnice make")
    reply = answer("copilot", call("Bash", {"command": "nice make"}), *plugins)
    assert reply["permissionDecision"] == "ask" and "updatedInput" not in reply["hookSpecificOutput"]


def test_vs_code_is_never_trusted_with_a_rewrite(monkeypatch):
    plugin = hook("rewrite_input", lambda event: {"command": "nice make"})
    assert "nice make" in denial(
        answer("copilot", in_vs_code("run_in_terminal", {"command": "make"}), plugin)
    )
    plugin = hook("rewrite_prompt", lambda event: "new")
    assert answer("copilot", sample("UserPromptSubmit"), plugin)["continue"] is False
    monkeypatch.setenv("COPILOT_CLI", "1")
    assert answer("copilot", sample("UserPromptSubmit"), plugin) == {"modifiedPrompt": "new"}


def test_output_that_cannot_be_replaced_is_reported():
    plugin = hook("rewrite_output", lambda event: "new")
    assert isinstance(events(failed := sample("PostToolUse.Bash.nonzero"))[0], PostToolUseFailure)
    assert answer("copilot", failed, plugin)["modifiedResult"]["textResultForLlm"] == "new"
    local = in_vs_code(
        "run_in_terminal", {"command": "ls"}, hook_event_name="PostToolUse", tool_response="old"
    )
    for payload in (local, sample("PostToolUseFailure.Read")):
        reply = answer("copilot", payload, plugin)
        assert "The model sees the original" in reply["message"] and "modifiedResult" not in reply


@pytest.mark.parametrize("size", [10_240, 10_241])
def test_the_person_is_told_of_context_that_was_cut(size):
    plugin = hook("post_tool_use", lambda event: event.add_context("a" * size))
    reply = answer("copilot", sample("PostToolUse.Bash"), plugin)
    assert ("only a part of the context" in reply.get("systemMessage", "")) == (size > 10_240)


@pytest.mark.parametrize("is_cli", [True, False])
def test_a_notice_has_a_line_of_its_own_beside_a_decision_except_in_vs_code(is_cli, monkeypatch):
    monkeypatch.setenv("COPILOT_CLI", "1")
    request = request_for("copilot", (call if is_cli else in_vs_code)("Bash", {"command": "ls"}))
    hooks = Hooks([hook("pre_tool_use", lambda event: event.notify("Hm.") or "No.")])
    *progress, reply = map(json.loads, judged(request, hooks).reply.stdout.splitlines())
    assert progress == [{"type": "progress", "message": "[plugin] Hm."}] * is_cli
    assert denial(reply) == "No." and "type" not in reply


def test_a_stop_has_the_last_message_and_its_feedback_is_no_prompt(project):
    said = [{"type": "assistant.message", "data": {"content": text}} for text in ("First.", "Last.")]
    path = put(
        project / "events.jsonl", "\n".join([*map(json.dumps, said), '{"type": "assistant.message", "da'])
    )
    plugin = hook("stop", lambda event: f"You said: {event.last_assistant_message}")
    type(plugin).user_prompt_submit = type(hook("user_prompt_submit", lambda event: "No.")).user_prompt_submit
    reply = answer("copilot", sample("Stop", transcript_path=str(path)), plugin)
    assert reply["reason"] == reply["hookSpecificOutput"]["reason"] == "You said: Last."
    prompt = sample("UserPromptSubmit", prompt=reply["reason"])
    assert [answer("copilot", prompt, plugin).get("decision") for _ in range(2)] == [None, "block"]


def test_a_stop_waits_for_the_transcript_to_catch_up(project, monkeypatch):
    monkeypatch.setenv("COPILOT_CLI", "1")
    path = put(project / "events.jsonl", '{"type":"assistant.message","data":{"content":"Earlier."}}\n')
    rest = '{"type":"assistant.message","data":{"content":"Last."}}\n{"input":{"timestamp":1767225600000}}\n'
    threading.Timer(0.1, path.write_text, [path.read_text() + rest]).start()
    assert events(sample("Stop", transcript_path=str(path)))[0].last_assistant_message == "Last."


COUNTING = """
@hookimpl
def rewrite_input(event):
    open("judged", "a").write("x")
    return {**event.tool_input, "command": "nice " + event.tool_input["command"]}
"""


def test_two_entries_judge_once_in_either_spelling_and_after_a_rewrite(home, project):
    local_plugin(home, COUNTING)
    first = sample("preToolUse.bash", timestamp=1767225600000)
    rewritten = run_hook("copilot", first).reply["hookSpecificOutput"]["updatedInput"]
    for entry, tool_input in (("project", first["toolArgs"]), ("shared", rewritten)):
        second = run_hook("claude-code", call("Bash", tool_input), "--entry", entry)
        assert second.reply["hookSpecificOutput"]["updatedInput"] == rewritten
    assert (project / "judged").read_text() == "x"
    run_hook("claude-code", call("Bash", {"command": "another hook's rewrite"}))
    assert (project / "judged").read_text() == "xx"


@pytest.mark.parametrize("option", [(), ("--project",), ("--shared",)])
def test_install_owns_one_file_and_uninstall_takes_only_ours(option, home, project):
    folder = project / ".github/hooks" if option else home / ".copilot/hooks"
    theirs = put(folder / "theirs.json", {"version": 1, "hooks": {"preToolUse": [{"bash": "true"}]}})
    assert cli("install", "copilot", *option).exit_code == 0
    document = json.loads((ours := folder / "tenterhook.json").read_text())
    assert document["version"] == 1 and "--host copilot" in document["hooks"]["PreToolUse"][0]["command"]
    cli("uninstall", "copilot", *option)
    assert list(folder.iterdir()) == [theirs]
    document["hooks"]["Stop"].append(added := {"type": "command", "command": "say done"})
    put(ours, document)
    cli("uninstall", "copilot", *option)
    assert json.loads(ours.read_text()) == {"version": 1, "hooks": {"Stop": [added]}}


def test_install_finds_it_by_its_folder_and_doctor_probes_it(home, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("COPILOT_CLI", "1")  # as when the agent runs `doctor`
    monkeypatch.setenv("COPILOT_HOME", str(home / "elsewhere"))
    (home / "elsewhere").mkdir()
    assert "tenterhook install copilot" in cli("install").output
    cli("install", "copilot")
    put(home / "elsewhere/settings.json", {"disableAllHooks": True})
    report = cli("doctor")
    assert report.exit_code == 1 and "the probe was blocked" in report.output
    assert "sets disableAllHooks" in report.output


@pytest.mark.parametrize(
    ("start", "finding"), [("\ufeff", "byte-order mark"), ("// mine\n", "not valid JSON")]
)
def test_doctor_reports_a_file_that_copilot_would_drop(start, finding, home):
    cli("install", "copilot")
    put(home / ".copilot/config.json", "// This file is managed automatically.\n{}")
    path = home / ".copilot/hooks/tenterhook.json"
    put(path, start + path.read_text())
    report = cli("doctor")
    assert report.exit_code == 1 and finding in report.output and "config.json" not in report.output
