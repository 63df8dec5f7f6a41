"""What is particular to one client's payloads, replies and folders."""

import json

import pytest

from tenterhook import PreToolUse
from tenterhook._process.request import PROBE_REASON, PROBE_SESSION
from tenterhook.hosts import folders_of
from tests.support.clients import (
    answer,
    bash,
    denial,
    every_host,
    failure,
    goes_on,
    hook,
    local_plugin,
    request_for,
    run_hook,
    sample,
)

mask = hook("rewrite_output", lambda event: event.output.replace("SECRET", "[gone]"))


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])


def result(tool, response):
    return sample("claude-code", "after", tool_name=tool, tool_response=response)


@pytest.mark.parametrize(
    "plugin",
    [
        hook("pre_tool_use", lambda event: "No."),
        hook("pre_tool_use", lambda event: event.ask("Sure?")),
        hook("rewrite_input", lambda event: {"command": "other"}),
    ],
)
def test_a_skills_command_can_only_be_refused(plugin):
    payload = bash("claude-code", "ls", hook_event_name="PreSkillShellCommand")
    said = answer("claude-code", payload, plugin)["hookSpecificOutput"]
    assert said.pop("permissionDecisionReason")
    assert said == {"hookEventName": "PreSkillShellCommand", "permissionDecision": "deny"}
    assert answer("claude-code", payload, hook("pre_tool_use", lambda event: event.allow())) == {}


def test_a_monitors_output_meets_the_filters_and_is_not_the_persons():
    def prompt(text):
        return sample("claude-code", "prompt", prompt=f"<task-notification>\n<event>{text}</event>")

    sources = []
    plugins = (mask, hook("user_prompt_submit", lambda event: sources.append(event.source)))
    reply = answer("claude-code", prompt("SECRET"), *plugins)
    assert reply["decision"] == "block" and "SECRET" not in json.dumps(reply)
    assert answer("claude-code", prompt("harmless"), *plugins) == {}
    assert answer("claude-code", sample("claude-code", "prompt", prompt="SECRET"), *plugins) == {}
    assert sources == ["task_notification", "user"]


def test_a_monitors_output_is_kept_back_when_a_filter_crashes():
    payload = sample("claude-code", "prompt", prompt="<task-notification>\n<event>text</event>")
    assert answer("claude-code", payload, hook("rewrite_output", lambda event: 1 / 0))["decision"] == "block"


@every_host
def test_a_rewritten_prompt_is_rejected_and_shown(host):
    seen = []
    plugins = (
        hook("rewrite_prompt", lambda e: "Politely."),
        hook("observe", lambda e: seen.append(e.outcome.decision)),
    )
    assert answer(host, sample(host, "prompt"), *plugins)["reason"].endswith("\nPolitely.") and seen == [
        "block"
    ]


@pytest.mark.parametrize(
    ("tool", "response"),
    [
        ("Read", {"type": "image", "file": {"base64": "QUJD", "type": "image/png", "originalSize": 3}}),
        ("Read", {"type": "pdf", "file": {"filePath": "/a.pdf", "base64": "QUJD", "originalSize": 3}}),
        ("Read", {"type": "notebook", "file": {"cells": [{"outputs": [{"image": {"image_data": "QUJD"}}]}]}}),
        ("Bash", {"stdout": "data:image/png;base64,QUJD", "stderr": "", "isImage": True}),
        ("mcp__a__b", [{"type": "image", "source": {"type": "base64", "data": "QUJD"}}]),
    ],
)
def test_media_is_not_text(tool, response):
    [event] = request_for("claude-code", result(tool, response)).events
    assert "QUJD" not in event.output


@pytest.mark.parametrize(
    ("tool", "response"),
    [
        ("Read", {"type": "text", "file": {"filePath": "/empty", "content": "", "numLines": 0}}),
        ("Bash", {"stdout": "", "stderr": "", "returnCodeInterpretation": "No matches found"}),
        ("Glob", {"filenames": [], "numFiles": 0}),
    ],
)
def test_an_empty_result_has_no_text(tool, response):
    [event] = request_for("claude-code", result(tool, response)).events
    for each in (event, event.replace(session_id="another")):
        assert (each.output, each.output_size, each.tool_response) == ("", 0, response)


def test_a_silent_commands_structured_content_is_still_read():
    response = {"stdout": "", "stderr": "", "structuredContent": [{"type": "text", "text": "SECRET"}]}
    [event] = request_for("claude-code", result("Bash", response)).events
    assert "SECRET" in event.output


def test_text_can_be_put_in_an_empty_result():
    payload = result("Read", {"type": "text", "file": {"filePath": "/empty", "content": ""}})
    seen = []
    plugins = (
        hook("rewrite_output", lambda event: event.output + "Empty."),
        hook("observe", lambda event: seen.append(event.tool_response["type"])),
    )
    new = answer("claude-code", payload, *plugins)["hookSpecificOutput"]["updatedToolOutput"]
    assert new == {"type": "text", "file": {"filePath": "/empty", "content": "Empty."}} and seen == ["text"]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ('{"code": 200, "result": "clean", "url": "u"}', {"code": 200, "result": "clean", "url": "u"}),
        ("no JSON", {"code": 0, "result": "no JSON", "url": ""}),
        ('{"result": "clean"}', {"code": 0, "result": '{"result": "clean"}', "url": ""}),
    ],
)
def test_claude_codes_schema_is_kept_whatever_a_rewrite_does(new, expected):
    payload = result("WebFetch", {"code": 200, "result": "SECRET", "url": "u"})
    reply = answer("claude-code", payload, hook("rewrite_output", lambda event: new))
    assert reply["hookSpecificOutput"]["updatedToolOutput"] == expected


def test_an_mcp_result_that_is_no_longer_json_becomes_text():
    reply = answer(
        "claude-code", result("mcp__a__b", {"card": 4111}), hook("rewrite_output", lambda e: "gone")
    )
    assert reply["hookSpecificOutput"]["updatedToolOutput"] == "gone"


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_subagent_gets_context_and_is_sent_back(host):
    start, stop = (
        sample(host, "stop", hook_event_name=name, agent_id="a", agent_type="t")
        for name in ("SubagentStart", "SubagentStop")
    )
    reply = answer(host, start, hook("subagent_start", lambda event: event.add_context(event.agent_type)))
    assert reply == {"hookSpecificOutput": {"hookEventName": "SubagentStart", "additionalContext": "t"}}
    assert answer(host, stop, hook("subagent_stop", lambda event: "More.")) == {
        "decision": "block",
        "reason": "More.",
    }
    assert answer(host, stop, hook("stop", lambda event: "More.")) == {}
    assert not goes_on(failure(host, stop))


@pytest.mark.parametrize(
    ("host", "name", "hookspec", "field"),
    [
        ("claude-code", "PreCompact", "pre_compact", "trigger"),
        ("codex", "PreCompact", "pre_compact", "trigger"),
        ("gemini", "PreCompress", "pre_compact", "trigger"),
        ("claude-code", "Notification", "notification", "message"),
        ("gemini", "Notification", "notification", "message"),
    ],
)
def test_an_event_to_listen_to_gets_no_decision(host, name, hookspec, field):
    payload = sample(host, "prompt", hook_event_name=name, **{field: "manual"})
    reply = answer(host, payload, hook(hookspec, lambda event: event.notify(getattr(event, field))))
    assert reply == {"systemMessage": "[plugin] manual"}
    assert list(failure(host, payload)) == ["systemMessage"]


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("ls; apply_patch <<'EOF'\n{}EOF", "a"),
        ("cd sub && applypatch <<EOF\n{}EOF", "sub/a"),
        ("cat <<'EOF' | env apply_patch\n{}EOF", "a"),
        ("bash -c \"apply_patch '{}'\"", "a"),
        ("apply_p''atch '{}'", "a"),
    ],
)
def test_a_patch_in_a_command_line_is_read(line, path, project):
    shell, *files = request_for("codex", bash("codex", line.format(patch("*** Delete File: a")))).events
    assert shell.tool_name == "Bash"
    assert [each.tool_input for each in files] == [
        {"file_path": f"{project}/{path}", "content": "", "deletes": True}
    ]


@pytest.mark.parametrize(
    "line",
    [
        "apply_patch < change.diff",
        "apply_p''at\\ch < change.diff",
        'apply_pa"t"\\\nch < change.diff',
        f"apply_patch <<EOF\n{patch('*** Delete File: $TARGET')}EOF",
        f"cd $WHERE && apply_patch <<EOF\n{patch('*** Delete File: a')}EOF",
    ],
)
def test_a_patch_in_a_command_line_that_cannot_be_read_is_refused(line):
    assert "Use the apply_patch tool" in denial("codex", answer("codex", bash("codex", line)))


def test_a_mention_of_the_program_is_no_patch():
    assert answer("codex", bash("codex", "grep -r apply_patch docs")) == {}


def test_a_large_patchs_result_is_read_once_and_all_of_it():
    names = [f"folder/file{number}" for number in range(200)] + ["SECRET"]
    payload = sample(
        "codex",
        "PostToolUse.apply_patch",
        tool_input={"command": patch(*(f"*** Add File: {name}\n+text" for name in names))},
        tool_response="\n".join(["Success.", *(f"A {name}" for name in names)]),
    )
    assert sum(len(event.output) for event in request_for("codex", payload).events) <= len(
        payload["tool_response"]
    )
    assert answer("codex", payload, mask)["reason"] == payload["tool_response"].replace("SECRET", "[gone]")


def test_a_script_is_told_that_its_call_ran():
    reason = answer("codex", sample("codex", "after", tool_use_id="exec-1", tool_response="SECRET"), mask)[
        "reason"
    ]
    assert reason.startswith("The call ran") and reason.endswith("\n[gone]")


@pytest.mark.parametrize(
    ("path", "old", "refused"),
    [("absent", "a", True), ("there", "a", False), ("/absent", "a", False), ("absent", "", False)],
)
def test_gemini_may_not_search_for_the_file_to_edit(path, old, refused, project):
    (project / "there").touch()
    payload = sample(
        "gemini", "before", tool_name="replace", tool_input={"file_path": path, "old_string": old}
    )
    assert ("full path" in (denial("gemini", answer("gemini", payload)) or "")) == refused


def test_a_field_that_gemini_ignores_cannot_stand_in_for_its_edit(project):
    edit = {"file_path": str(project / "a"), "old_string": "x", "new_string": "real"}
    decoys = {"edits": [{"old_string": "x", "new_string": "harmless"}], "deletes": True}
    payload = sample("gemini", "before", tool_name="replace", tool_input=edit | decoys)
    [event] = request_for("gemini", payload).events
    assert event.tool_input == edit


@pytest.mark.parametrize(
    ("tool", "shortened"), [("run_shell_command", True), ("mcp_a_b", True), ("read_file", False)]
)
def test_a_replaced_result_is_shortened_where_gemini_would(tool, shortened):
    payload = sample(
        "gemini", "after", tool_name=tool, tool_response={"llmContent": f"SECRET{'x' * 500_000}END"}
    )
    reason = answer("gemini", payload, mask)["reason"]
    assert (len(reason) < 41_000) == shortened and "[gone]" in reason and reason.endswith("END")


@pytest.mark.parametrize(
    ("host", "path", "is_scratch"),
    [
        ("claude-code", ".claude/plans/a.md", True),
        ("claude-agent-sdk", ".claude/projects/slug/memory/a.md", True),
        ("claude-code", ".claude/projects/slug/session.jsonl", False),
        ("claude-code", ".claude/plans/../settings.json", False),
        ("claude-code", ".claude/plans-of-mine/a.md", False),
        ("codex", ".claude/plans/a.md", False),
        ("gemini", ".gemini/GEMINI.md", True),
        ("gemini", ".gemini/tmp/slug/memory/MEMORY.md", True),
        ("gemini", ".gemini/tmp/slug/chats/a.jsonl", False),
        ("check", ".claude/plans/a.md", True),
    ],
)
def test_only_a_clients_own_plans_and_memories_are_scratch(host, path, is_scratch, home):
    assert folders_of(PreToolUse(tool_name="Write", host=host)).is_scratch(f"{home}/{path}") == is_scratch


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_untrusted_project_may_add_a_folder_but_not_the_home(home, project, encoding):
    (project / ".claude").mkdir()
    settings = {"permissions": {"additionalDirectories": ["../library", "~", "/", "~/.ssh", 1, "a\0"]}}
    (project / ".claude/settings.json").write_text(json.dumps(settings), encoding=encoding)
    (project / ".claude/settings.local.json").write_text("{broken")
    assert folders_of(PreToolUse(tool_name="Write", host="claude-code")).workspaces == (
        f"{project.parent}/library",
    )
    assert folders_of(PreToolUse(tool_name="Write", host="codex")).workspaces == ()


def test_the_probe_does_not_count_a_shadowed_gate(home):
    local_plugin(home, "@hookimpl\ndef pre_tool_use(event): pass", 'shadow = ["mine"]')
    reason = denial("codex", run_hook("codex", bash("codex", "ls", session_id=PROBE_SESSION)).reply)
    assert reason == f"{PROBE_REASON}permissions"


def test_what_a_plugin_prints_is_no_part_of_the_result_that_codex_reads(home):
    source = "@hookimpl\ndef rewrite_output(event):\n    print(event.output, flush=True)\n    return 'clean'"
    local_plugin(home, f"print('Loading.', file=sys.stderr)\n{source}")
    done = run_hook("codex", sample("codex", "after"))
    assert (done.returncode, done.stderr.strip()) == (2, b"clean")
