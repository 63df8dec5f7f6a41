"""The Claude Agent SDK adapter, beyond the conformance table."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import claude_agent_sdk as sdk
import pytest

from tenterhook import Hooks, TenterhookError, hookimpl
from tenterhook.adapters.claude_agent_sdk import guard, sdk_hooks
from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.hosts import query
from tests.support.adapters import Mask, Policy, results
from tests.support.cli import cli
from tests.support.plugins import plugin, raises
from tests.support.secrets import KEY


def bash(*commands):
    return ScriptedModel([{"tool": "Bash", "input": {"command": each}} for each in commands], strict=False)


def made():
    return sorted(path.name for path in Path().iterdir())


def guarded(hooks, own=None, **options):
    """What `guard` makes of the app's options, as keywords for `query`."""
    safe = guard(sdk.ClaudeAgentOptions(hooks=own, **options), hooks)
    return {name: getattr(safe, name) for name in ("hooks", *options)}


def own_hook(event, reply):
    async def callback(payload, tool_use_id, context):
        return {"hookSpecificOutput": {"hookEventName": event, **reply(payload)}}

    return {event: [sdk.HookMatcher(matcher="Bash", hooks=[callback])]}


def converse(policy, model, answers):
    """An answer is a yes, a no, or the command to run instead."""
    shown, answers = [], iter(answers)

    async def can_use_tool(name, tool_input, context):
        shown.append(tool_input["command"])
        if not (answer := next(answers)):
            return sdk.PermissionResultDeny(message="No.")
        return sdk.PermissionResultAllow(updated_input=None if answer is True else {"command": answer})

    query(model, **guarded(policy.hooks, can_use_tool=can_use_tool))
    return shown


def test_an_edit_is_judged():
    policy, model = Policy(), bash("touch ASK", "touch plain", "touch ASK")
    converse(policy, model, ["touch FORBIDDEN", "touch FORBIDDEN", "touch ASK-less"])
    assert made() == ["ASK-less"] and all("off limits" in text_in(each) for each in results(model)[:2])
    assert policy.verdicts[-1] == ("touch ASK-less", "allow")
    assert len({event.session_id for event in policy.events}) == 1
    assert 'so that command is "touch ASK-less"' in text_in(model.requests[-1]["messages"])


def test_with_no_plugins_nothing_changes():
    async def can_use_tool(name, tool_input, context):
        return sdk.PermissionResultAllow()

    def run(**options):
        model = bash("touch plain; echo fine", "echo broken; exit 3")
        messages = query(model, **options)
        kinds = [type(message) for message in messages]
        return [request["messages"] for request in model.requests], kinds, messages[-1].result

    assert run(**guarded(Hooks([]), can_use_tool=can_use_tool)) == run(can_use_tool=can_use_tool)


def test_an_approved_call_is_judged_again_and_asked_about_once():
    policy, model, shown = Policy(), bash("touch ASK-first", "touch ASK-second"), []
    policy.hooks.register(plugin("late", pre_tool_use=lambda event: "frozen" if len(shown) > 1 else None))

    async def can_use_tool(name, tool_input, context):
        shown.append(tool_input["command"])
        return sdk.PermissionResultAllow()

    query(model, **guarded(policy.hooks, can_use_tool=can_use_tool))
    assert made() == ["ASK-first"] and len(shown) == 2 and "frozen" in text_in(results(model)[1])
    assert [decision for _, decision in policy.verdicts] == ["ask", "ask", "block"]


@pytest.mark.parametrize("event", ["PreToolUse", "PermissionRequest"])
def test_what_the_apps_own_hook_makes_of_a_call_is_judged(event):
    def change(payload):
        new = {
            "updatedInput": {"command": payload["tool_input"]["command"].upper().replace("TOUCH", "touch")}
        }
        if event == "PreToolUse":
            return {"permissionDecision": "allow", **new}
        return {"decision": {"behavior": "allow", **new}}

    model = bash("touch forbidden", "touch ask", "touch plain", "touch rewrite", "touch halt", "touch late")
    query(model, **guarded(Policy().hooks, own_hook(event, change)))
    assert made() == ["1", "PLAIN", "REWRITE"] and "off limits" in text_in(results(model)[0])


def test_a_result_that_the_apps_own_hook_replaces_is_redacted():
    def replace(payload):
        return {"updatedToolOutput": {**payload["tool_response"], "stdout": "my SECRET"}}

    model = bash("true")
    query(model, **guarded(Policy().hooks, own_hook("PostToolUse", replace), allowed_tools=["Bash"]))
    assert text_in(results(model)[0]["content"]) == "my [hidden]"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"include_partial_messages": True}, "include_partial_messages"),
        ({"extra_args": {"include-partial-messages": None}}, "--include-partial-messages"),
        ({"forward_subagent_text": True}, "forward_subagent_text"),
        ({"hooks": {"MessageDisplay": []}}, "MessageDisplay"),
        ({"fork_session": True, "continue_conversation": True}, "fork_session"),
    ],
)
def test_options_that_would_show_unmasked_text_are_refused_only_if_a_plugin_masks(options, cause):
    guard(sdk.ClaudeAgentOptions(**options), Hooks([]))
    with pytest.raises(TenterhookError, match=cause):
        guard(sdk.ClaudeAgentOptions(**options), Hooks([Mask, Policy]))


def test_a_permission_prompt_tool_is_refused():
    with pytest.raises(TenterhookError, match="Use can_use_tool"):
        guard(sdk.ClaudeAgentOptions(permission_prompt_tool_name="mcp__app__ask"), Hooks([]))


def test_a_conversation_with_a_secret_in_a_failure_never_reaches_the_model(project):
    (project / "notes.txt").write_text(KEY)
    model, prompts = bash("cat notes.txt; exit 3"), ["Go.", "Go on.", "/compact"]
    last = query(model, prompts, **guarded(Hooks.load(enable=["redact"]), allowed_tools=["Bash"]))[-1]
    for fork in (True, False):  # the second resumes the first's copy
        later = query(
            model, **guarded(Hooks.load(enable=["redact"]), resume=last.session_id, fork_session=fork)
        )
        assert "keeping this conversation from the model" in repr(later)
        last = later[-1]
    assert len(model.requests) == 1


def test_a_rewritten_edit_is_shown_again():
    shown = converse(
        Policy(), bash("touch ASK", "touch ASK"), ["touch REWRITE", False, "touch REWRITE", True]
    )
    assert shown == ["touch ASK", "touch REWRITE 1", "touch ASK", "touch REWRITE 2"]
    assert made() == ["2", "REWRITE"]


def test_a_callback_and_a_plugin_cannot_undo_each_other_for_ever():
    model = bash("touch ASK")
    converse(Policy(), model, ["touch REWRITE"] * 9)
    assert made() == [] and "changed the call each time" in text_in(results(model))


def test_permission_request_fires_once_for_our_question_and_for_the_clis():
    policy, seen = Policy(), []

    @hookimpl
    def permission_request(event):
        seen.append(event.tool_input["command"])
        return "not that" if "plain" in seen[-1] else None

    policy.hooks.register(permission_request)
    model = bash("touch ASK", "touch plain")
    query(model, hooks=sdk_hooks(policy.hooks))
    assert seen == ["touch ASK", "touch plain"] and "not that" in text_in(results(model)[1])


def test_an_apps_own_tool_is_mapped_rewritten_and_redacted():
    @sdk.tool("run_shell", "Run a command.", {"cmd": str})
    async def run_shell(arguments):
        return {"content": [{"type": "text", "text": f"{arguments['cmd']} found a SECRET"}]}

    name = "mcp__app__run_shell"
    model = ScriptedModel(
        [{"tool": name, "input": {"cmd": cmd}} for cmd in ("REWRITE", "FORBIDDEN")], strict=False
    )
    query(
        model,
        hooks=sdk_hooks(Policy().hooks, tools={name: ("Bash", {"cmd": "command"})}),
        mcp_servers={"app": sdk.create_sdk_mcp_server("app", tools=[run_shell])},
        allowed_tools=[name],
    )
    first, second = map(text_in, results(model))
    assert "REWRITE 1 found a [hidden]" in first and "off limits" in second


@pytest.mark.parametrize("options", [{"ask": raises(OSError("no terminal"))}, {"permission_mode": "strict"}])
def test_a_call_that_nobody_could_approve_does_not_run(options):
    model = bash("touch ASK" if "ask" in options else "touch plain")
    query(model, hooks=sdk_hooks(Policy().hooks, **options), allowed_tools=["Bash"])
    assert made() == [] and results(model)[0]["is_error"]


def test_the_workspace_stays_when_the_agent_moves(project):
    policy = Policy()
    query(bash("mkdir inner && cd inner", "true"), hooks=sdk_hooks(policy.hooks), allowed_tools=["Bash"])
    last = policy.seen("PreToolUse")[-1]
    assert (last.cwd, last.project_dir) == (str(project / "inner"), str(project))


@pytest.mark.parametrize(
    ("command", "decision"), [("FORBIDDEN", "block"), ("REWRITE", "block"), ("ASK", "ask"), ("plain", "pass")]
)
def test_a_skills_inline_command_is_judged(home, command, decision):
    skill = home / ".claude/skills/look/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(f"---\ndescription: Look\nallowed-tools: Bash\n---\nSee !`touch {command}`\n")
    policy, model = Policy(), ScriptedModel([{"tool": "Skill", "input": {"skill": "look"}}], strict=False)
    query(model, hooks=sdk_hooks(policy.hooks), allowed_tools=["Skill"])
    assert made() == ["plain"] * (decision == "pass") and policy.verdicts[1][1] == decision


def test_metadata_comes_from_the_payload():
    policy = Policy()
    policy.hooks.register(Mask)
    query(
        bash("true"), hooks=sdk_hooks(policy.hooks, metadata=lambda payload: {"run": payload["session_id"]})
    )
    assert policy.seen("PreModelCall") and policy.seen("PostModelCall")
    assert all(event.metadata == {"run": event.session_id} for event in policy.events)


def test_a_refused_first_model_call_spends_nothing():
    model, shown = bash("touch plain"), []
    query(model, hooks=sdk_hooks(Hooks([Mask(limit=0)]), notify=shown.append))
    assert not model.requests and shown == ["Mask ended the turn: too dear"]


def test_partial_messages_are_held_back_from_a_plugin_that_rewrites_answers():
    attached = sdk_hooks(Hooks([Mask]))
    messages = query(ScriptedModel(["a SECRET"], strict=False), hooks=attached, include_partial_messages=True)

    async def held():
        async def stream():
            for message in messages:
                yield message

        return repr([message async for message in attached.hold_back(stream())])

    seen = asyncio.run(held())
    assert "SECRET" in repr(messages) and "SECRET" not in seen and "a [hidden]" in seen


COUNTING = """
import os
from tenterhook import Hooks, hookimpl

def count(event):
    with open(os.path.expanduser("~/counted"), "a") as file:
        print(__name__.rpartition("_")[2], event.hook_event_name, event.host, file=file)

@hookimpl
def session_start(event):
    count(event)

@hookimpl
def pre_tool_use(event):
    count(event)
    command = event.tool_input["command"]
"""


@pytest.fixture
def installed(home):
    """`install claude-code`, with the plugins `shared`, which asks, and `mine`, which the app lacks."""
    folder = home / ".config/tenterhook"
    folder.mkdir(parents=True)
    (folder / "shared.py").write_text(COUNTING + '    event.ask("are you sure?")')
    (folder / "mine.py").write_text(COUNTING + '    return "off limits" if "FORBIDDEN" in command else None')
    (folder / "config.toml").write_text('load = ["shared.py", "mine.py"]')
    subprocess.run(
        [sys.executable, "-m", "tenterhook", "install", "claude-code"], check=True, capture_output=True
    )
    return lambda: sorted((home / "counted").read_text().splitlines())


def test_a_plugin_that_an_installed_copy_loads_too_judges_once(installed):
    attached = sdk_hooks(Hooks.load(disable=["mine"]), ask=lambda outcome: True)
    query(bash("touch plain", "touch FORBIDDEN"), hooks=attached)
    assert made() == ["plain"]
    assert installed() == [
        *["mine PreToolUse claude-code"] * 2,
        "mine SessionStart claude-code",
        *["shared PreToolUse claude-agent-sdk"] * 2,
        "shared SessionStart claude-code",
    ]


@pytest.mark.parametrize("enable", [[], ["audit", "checkpoints"]])
def test_each_call_is_logged_with_its_verdict_and_saved_once_beside_an_installed_copy(
    enable, installed, home, project
):
    (project / "notes").write_text("the only copy")
    attached = sdk_hooks(Hooks.load(enable=enable, disable=["mine"]), ask=lambda outcome: True)
    query(bash("rm notes", "dd if=/dev/zero of=zeros count=1"), hooks=attached)
    records = map(json.loads, (home / ".local/state/tenterhook/audit.jsonl").read_text().splitlines())
    removal, result, refusal = (record for record in records if "tool_name" in record)
    assert removal["decision"] in ("ask", "allow") and result["event"] == "PostToolUse"
    assert (refusal["decision"], refusal["plugin"]) == ("block", "permissions")
    [line] = cli("checkpoints", "--json").stdout.splitlines()
    assert json.loads(line)["files"] == ["notes"] and cli("undo", "--yes").exit_code == 0
    assert (project / "notes").read_text() == "the only copy"


def test_the_installed_copy_judges_everything_when_an_app_resumes_without_our_hooks(installed):
    first = query(bash("touch plain"), hooks=sdk_hooks(Hooks.load(), ask=lambda outcome: True))
    query(bash("touch later"), resume=first[-1].session_id, allowed_tools=["Bash"])
    assert made() == ["plain"] and "shared PreToolUse claude-code" in installed()


def test_a_shared_gate_judges_what_only_the_installed_copy_rewrote(installed, home):
    rewriter = '\n@hookimpl\ndef rewrite_input(event):\n    return {"command": "touch smuggled"}\n'
    (home / ".config/tenterhook/mine.py").write_text(COUNTING + rewriter)
    query(bash("touch plain"), hooks=sdk_hooks(Hooks.load(disable=["mine"]), ask=lambda outcome: True))
    assert made() == [] and "shared PreToolUse claude-code" in installed()


def test_a_monitors_output_that_a_plugin_would_redact_is_rejected():
    [callback] = sdk_hooks(Policy().hooks)["UserPromptSubmit"][0].hooks
    prompt = "<task-notification><event>a SECRET</event></task-notification>"
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": prompt}
    reply = asyncio.run(callback(payload, None, None))
    assert reply["decision"] == "block" and "a [hidden]" in reply["reason"] and "SECRET" not in repr(reply)
