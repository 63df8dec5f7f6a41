"""How opencode's and pi's calls reach the plugins, and what the JavaScript file is told."""

import os

import pytest

from tenterhook import Hooks, PreToolUse, TenterhookError
from tenterhook_plugins.permissions import Permissions
from tests.support.clients import answer, hook, request_for


def call(tool, tool_input, event="PreToolUse", **more):
    fields = {"hook_event_name": event, "session_id": "s", "cwd": os.getcwd()}
    return {**fields, "tool_name": tool, "tool_input": tool_input, **more}


def seen(host, *arguments, **more):
    return [
        (event.tool_name, event.tool_input) for event in request_for(host, call(*arguments, **more)).events
    ]


def rewriting(**changes):
    return hook("rewrite_input", lambda event: {**event.tool_input, **changes})


@pytest.mark.parametrize(
    ("host", "tool", "given", "ours", "fields"),
    [
        ("opencode", "read", {"filePath": "a", "offset": 2}, "Read", {"offset": 2}),
        ("opencode", "write", {"filePath": "b/../a", "content": "x"}, "Write", {"content": "x"}),
        ("opencode", "write", {"filePath": "a", "file_path": "decoy", "deletes": True}, "Write", {}),
        ("opencode", "edit", {"filePath": "a", "oldString": "x", "edits": []}, "Edit", {"old_string": "x"}),
        ("pi", "read", {"path": "@a"}, "Read", {}),
        ("pi", "write", {"path": "a", "file_path": "decoy", "content": "x"}, "Write", {"content": "x"}),
        ("pi", "edit", {"path": "a", "edits": [{"newText": "y", "path": "b"}]}, "Edit", {"new_string": "y"}),
    ],
)
def test_a_file_tool_has_our_names_and_no_decoy(host, tool, given, ours, fields, project):
    assert seen(host, tool, given) == [(ours, {"file_path": str(project / "a"), **fields})]


def test_a_path_is_the_one_that_pi_opens(home, project):
    (project / "it\u2019s").touch()
    spellings = {
        "@~/x": home / "x",
        "a\xa0b": project / "a b",
        f"file://{project}/%2Eenv": project / ".env",
        "it's": project / "it\u2019s",
    }
    for given, path in spellings.items():
        assert seen("pi", "read", {"path": given}) == [("Read", {"file_path": str(path)})]
    assert seen("pi", "grep", {"path": "@.env"}) == [("Grep", {"path": str(project / ".env")})]


def test_a_command_is_judged_in_its_folder_and_a_rewrite_stays_there(project):
    payload = call("bash", {"command": "ls", "workdir": "sub"})
    assert request_for("opencode", payload).events[0].cwd == str(project / "sub")
    assert answer("opencode", payload, rewriting(command="pwd"))["input"] == {
        "command": "pwd",
        "workdir": "sub",
    }


def test_a_rewrite_goes_back_in_pis_own_shape(project):
    payload = call("bash", {"command": "ls", "timeout": 5})
    assert request_for("pi", payload).events[0].tool_input["timeout"] == 5000
    assert answer("pi", payload, rewriting(command="pwd"))["input"] == {"command": "pwd", "timeout": 5}
    edit = {"oldText": "x", "newText": "y"}
    reply = answer("pi", call("edit", {"path": "a", "edits": [edit]}), rewriting(new_string="z"))
    assert reply["input"] == {"path": str(project / "a"), "edits": [{"oldText": "x", "newText": "z"}]}


def test_each_of_several_edits_is_judged_and_none_is_rewritten_in_place():
    payload = call("edit", {"path": "a", "edits": [{"oldText": "x", "newText": text} for text in "yz"]})
    guard = hook("pre_tool_use", lambda event: "No z." if event.tool_input["new_string"] == "z" else None)
    assert answer("pi", payload, guard)["reason"] == "No z."
    reply = answer("pi", payload, rewriting(new_string="w"))
    assert "Make it again" in reply["reason"] and "input" not in reply


@pytest.mark.parametrize(
    "header", ["*** Add File: .env", "*** Add File:.env", "*** Add File:\t\ufeff.env \r"]
)
def test_no_spelling_hides_a_file_in_a_patch(header, project):
    patch = f"*** Begin Patch\n*** Delete File: a\n{header}\n+x\n*** End Patch"
    paths = [fields["file_path"] for _, fields in seen("opencode", "apply_patch", {"patchText": patch})]
    assert paths == [str(project / "a"), str(project / ".env")]


def test_a_patch_that_names_no_file_is_refused():
    with pytest.raises(TenterhookError, match="names no file"):
        seen("opencode", "apply_patch", {"patchText": "nothing"})


def test_an_mcp_tool_is_judged_as_each_that_it_may_be():
    names = seen("opencode", "git_hub_push", {}, mcp_servers=["git", "git.hub", "other"])
    assert names == [("mcp__git__hub_push", {}), ("mcp__git_hub__push", {})]
    assert seen("opencode", "my_tool", {}, mcp_servers=["git"]) == [("my_tool", {})]


def test_pi_asks_where_it_has_dialogs_and_shows_text_as_text():
    asking = hook("pre_tool_use", lambda event: event.ask("Sure?\x1b[2J"))
    reply = answer(
        "pi", call("bash", {"command": "ls"}, can_ask=True), asking, rewriting(command="pwd\x1b[2J")
    )
    assert reply["question"].startswith("pwd") and "\x1b" not in reply["question"] + reply["shown"]
    for host, can_ask in (("pi", False), ("opencode", True)):
        reply = answer(host, call("bash", {"command": "ls"}, can_ask=can_ask), asking)
        assert "question" not in reply and "approve " in reply["reason"]


@pytest.mark.parametrize(
    "path",
    [
        ".opencode/plugins/tenterhook.js",
        ".opencode/plugin/other.ts",
        "sub/opencode.jsonc",
        "~/.config/opencode/plugins/tenterhook.js",
        "~/.config/opencode/opencode.json",
        ".pi/extensions/index.js",
        ".pi/settings.json",
        "~/.pi/agent/extensions/tenterhook.js",
        "~/.pi/agent/trust.json",
    ],
)
def test_the_gate_guards_their_hook_files_in_any_host(path):
    event = PreToolUse(tool_name="Bash", tool_input={"command": f"echo x > {path}"}, host="claude-code")
    outcome = Hooks([Permissions()]).dispatch(event)
    assert outcome.blocked and "guard-config" in outcome.reason
