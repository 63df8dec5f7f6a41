"""From each client's payloads to our events."""

import pytest

from tenterhook import TenterhookError
from tests.support.clients import SAMPLES, every_host, request_for, sample

NO_HOOKSPEC = "StopFailure"


def events(host, name, **changes):
    return request_for(host, sample(host, name, **changes)).events


def patch(*lines):
    text = "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])
    return events("codex", "PreToolUse.apply_patch", tool_input={"command": text})


@every_host
def test_every_recorded_payload_is_one_event_or_none(host, project):
    for name, payload in SAMPLES[host].items():
        found = [(event.host, event.session_id, event.project_dir) for event in events(host, name)]
        assert found == (
            [] if name.startswith(NO_HOOKSPEC) else [(host, payload["session_id"], str(project))]
        )


@every_host
def test_a_shell_call_looks_the_same_everywhere(host):
    [before], [after], [stop] = (events(host, name) for name in ("before", "after", "stop"))
    assert (before.hook_event_name, before.tool_name) == ("PreToolUse", "Bash")
    assert before.tool_input["command"].startswith("echo hello")
    assert (after.hook_event_name, after.output.splitlines()[0]) == ("PostToolUse", "hello")
    assert stop.last_assistant_message in ("done", "All finished.")


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("claude-code", "PreToolUse.Write"),
        ("codex", "PreToolUse.apply_patch"),
        ("gemini", "BeforeTool.write_file"),
    ],
)
def test_a_write_looks_the_same_everywhere(host, name, project):
    [event] = events(host, name)
    assert (event.tool_name, event.tool_input["file_path"]) == ("Write", str(project / "notes.txt"))
    assert event.tool_input["content"].startswith("alpha\n")


@every_host
def test_a_payload_cannot_set_our_own_fields(host):
    [event] = request_for(host, sample(host, "before", dry_run=True, project_dir="/") | {"host": "x"}).events
    assert (event.dry_run, event.host) == (False, host) and event.project_dir != "/"


@every_host
@pytest.mark.parametrize(
    "fault", [{"tool_input": None}, {"tool_input": "ls"}, {"tool_name": None}, {"cwd": 1}]
)
def test_a_missing_or_mistyped_field_is_named(host, fault):
    with pytest.raises(TenterhookError, match=next(iter(fault))):
        events(host, "before", **fault)


@pytest.mark.parametrize(("host", "sender"), [("claude-code", "gemini"), ("gemini", "codex")])
def test_another_clients_call_is_not_ignored(host, sender):
    with pytest.raises(TenterhookError, match="--host"):
        request_for(host, sample(sender, "before"))


@pytest.mark.parametrize("name", [" PreToolUse ", "pre_tool_use", "pre-tool-use"])
def test_a_call_under_another_spelling_is_not_ignored(name):
    with pytest.raises(TenterhookError, match="--host"):
        request_for("claude-code", sample("claude-code", "before", hook_event_name=name))


def test_claude_codes_monitor_is_a_shell_call():
    assert events("claude-code", "before", tool_name="Monitor")[0].tool_name == "Bash"


def test_a_patch_is_one_call_for_each_file(project):
    found = patch(
        *("*** Add File: new 文件.txt", "+one", "+", "+*** Add File: quoted"),
        *("*** Update File: src/a.py", "@@ def f():", " kept", "-old", "+new", "*** End of File"),
        "*** Delete File: ../gone",
        *("*** Update File: from", "*** Move to: /abs/to", "@@", "-x", "+y"),
    )
    assert [(event.tool_name, *event.tool_input.values()) for event in found] == [
        ("Write", f"{project}/new 文件.txt", "one\n\n*** Add File: quoted\n"),
        ("Edit", f"{project}/src/a.py", "kept\nold", "kept\nnew", False),
        ("Write", f"{project.parent}/gone", "", True),
        ("Write", f"{project}/from", ""),
        ("Edit", "/abs/to", "x", "y", False),
    ]


@pytest.mark.parametrize("header", ["  *** Add File: .env", "*** Add File: .env \r", "\t*** Add File: .env"])
def test_a_patch_header_counts_however_it_is_padded(header, project):
    assert patch("*** Add File: a", "+1", header, "+2")[1].tool_input["file_path"] == f"{project}/.env"


def test_context_that_looks_like_a_header_hides_nothing():
    updated, perhaps = patch("*** Update File: a", "@@", " *** Add File: b", "+secret")
    assert "secret" in updated.tool_input["new_string"] and "secret" in perhaps.tool_input["content"]


def test_a_patch_without_a_file_is_refused():
    with pytest.raises(TenterhookError, match="names no file"):
        patch("*** Rename File: a")


def test_the_model_cannot_move_codexs_project(project):
    [event] = events("codex", "before", cwd="/etc")
    assert (event.cwd, event.project_dir) == ("/etc", str(project))


@pytest.mark.parametrize(
    ("tool", "given", "our_tool", "our_input"),
    [
        ("read_file", {"file_path": "@.env"}, "Read", {"file_path": "./.env"}),
        (
            "read_file",
            {"file_path": "a/../%2Eenv", "start_line": 2},
            "Read",
            {"file_path": "./.env", "offset": 2},
        ),
        (
            "replace",
            {"file_path": "a", "allow_multiple": True},
            "Edit",
            {"file_path": "./a", "replace_all": True},
        ),
        ("grep_search", {"dir_path": "src", "include_pattern": "*"}, "Grep", {"path": "src", "glob": "*"}),
        ("grep_search", {"path": "decoy"}, "Grep", {}),
        ("mcp_db_run_query", {"q": 1}, "mcp__db__run_query", {"q": 1}),
        ("write_todos", {"todos": []}, "write_todos", {"todos": []}),
    ],
)
def test_geminis_tools_have_claude_codes_names_and_fields(tool, given, our_tool, our_input, project):
    [event] = events("gemini", "before", tool_name=tool, tool_input=given)
    expected = {
        key: str(project / value) if key == "file_path" else value for key, value in our_input.items()
    }
    assert (event.tool_name, event.tool_input) == (our_tool, expected)


def test_gemini_names_an_mcp_server_with_underscores():
    context = {"server_name": "my_db", "tool_name": "query"}
    [event] = events("gemini", "before", tool_name="mcp_my_db_query", mcp_context=context)
    assert event.tool_name == "mcp__my_db__query"


def test_gemini_fetches_each_url_in_a_prompt():
    prompt = {"prompt": "Compare https://a.example/x and http://b.example"}
    found = events("gemini", "before", tool_name="web_fetch", tool_input=prompt)
    assert [event.tool_input["url"] for event in found] == ["https://a.example/x", "http://b.example"]


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("AfterTool.run_shell_command.nonzero_exit", "bad\nExit Code: 3"),
        ("AfterTool.read_file.error", "File not"),
    ],
)
def test_geminis_failures_are_told_from_its_results(name, error):
    [event] = events("gemini", name)
    assert event.hook_event_name == "PostToolUseFailure" and event.error.startswith(error)
