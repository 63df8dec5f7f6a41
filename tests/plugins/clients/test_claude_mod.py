"""The mod's requests and its files. tests/integration/clients/test_mod.py runs the mod itself."""

import json
import os

import pytest

from tenterhook import Block, Hooks, PreToolUse
from tenterhook._process.judge import RecentVerdicts
from tenterhook._process.judge import answer as judged
from tenterhook._process.request import Request, parse_options
from tests.support.cli import cli
from tests.support.clients import answer, hook, sample
from tests.support.install import found, put, released

HOST = "claude-code"
MOD = ".claude/skills/tenterhook"
FILES = [".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/register.js"]
OFF = {"enabledPlugins": {"tenterhook@skills-dir": False}}


def mark_output(event):
    event.notify("marked")
    return f"{event.output}+"


marks_output = hook("rewrite_output", mark_output)
marks_prompt = hook("rewrite_prompt", lambda event: f"{event.prompt}+")


def from_mod(name, text, **fields):
    session = sample(HOST, "UserPromptSubmit")["session_id"]
    call = {} if name == "UserPromptSubmit" else {"tool_name": "Bash", "tool_input": {}}
    event = {"hook_event_name": name, "session_id": session, "cwd": os.getcwd()}
    return {**event, **call, **fields, "tenterhook_mod": text}


def from_settings(name, **fields):
    return sample(HOST, name, session_id=sample(HOST, "UserPromptSubmit")["session_id"], **fields)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture(autouse=True)
def no_client(monkeypatch):
    monkeypatch.setenv("PATH", "")


def test_a_failure_meets_the_rewrite_with_the_mod_and_the_other_hooks_afterwards():
    seen = []
    plugins = (marks_output, hook("observe", lambda event: seen.append(event.output)))
    reply = answer(HOST, from_mod("PostToolUseFailure", "oops", tool_use_id="one"), *plugins)
    assert (reply["text"], reply["message"], seen) == ("oops+", None, [])
    reply = answer(HOST, from_settings("PostToolUseFailure.Bash", error="oops+", tool_use_id="one"), *plugins)
    assert (reply, seen) == ({"systemMessage": "[plugin] marked"}, ["oops+"])


@pytest.mark.parametrize("name", ["PostToolUse", "PostToolUseFailure"])
def test_observers_hear_once_who_rewrote_a_text_for_the_mod(name):
    seen = []
    observer = hook("observe", lambda e: seen.append((e.replaceable, [n.kind for n in e.outcome.notes])))
    plugins = (marks_output, observer, hook("post_tool_use", lambda event: "No call was made."))
    assert answer(HOST, from_mod(name, "oops", tool_use_id="one"), *plugins)["text"] == "oops+"
    if name == "PostToolUseFailure":
        answer(HOST, from_settings("PostToolUseFailure.Bash", error="oops+", tool_use_id="one"), *plugins)
    assert seen == [(True, ["notice", "rewrite"])]


def test_a_failure_that_the_mod_did_not_send_is_rewritten_and_reported():
    answer(HOST, from_mod("PostToolUseFailure", "oops", tool_use_id="one"), marks_output)
    reply = answer(
        HOST, from_settings("PostToolUseFailure.Bash", error="oops", tool_use_id="two"), marks_output
    )
    assert "The model sees the original" in reply["systemMessage"]


def test_a_prompt_passes_only_as_the_mod_had_it_rewritten():
    assert answer(HOST, from_mod("UserPromptSubmit", "hi"), marks_prompt)["text"] == "hi+"
    assert answer(HOST, from_settings("UserPromptSubmit", prompt="hi+"), marks_prompt) == {}
    assert answer(HOST, from_settings("UserPromptSubmit", prompt="hi"), marks_prompt)["decision"] == "block"


def test_a_prompt_that_a_rewrite_blocks_is_rejected_by_the_settings_hook():
    blocks = hook("rewrite_prompt", lambda event: Block("Not that."))
    assert "text" not in answer(HOST, from_mod("UserPromptSubmit", "hi"), blocks)
    assert answer(HOST, from_settings("UserPromptSubmit", prompt="hi"), blocks)["reason"] == "Not that."


def test_a_text_is_withheld_if_a_rewrite_fails():
    reply = answer(HOST, from_mod("PostToolUse", "hunter2"), hook("rewrite_output", lambda event: 1 / 0))
    assert reply["text"].startswith("[Output withheld") and "hunter2" not in json.dumps(reply)


@pytest.mark.parametrize("name", ["PostToolUse", "PostToolUseFailure", "UserPromptSubmit"])
def test_a_second_entry_does_not_rewrite_what_the_first_one_did(name):
    first, second = (
        Request(parse_options(["--entry", entry]), json.dumps(from_mod(name, text)).encode())
        for entry, text in (("user", "text"), ("shared", "text+"))
    )
    verdicts = RecentVerdicts()
    verdicts.remember(first, judged(first, Hooks([marks_output, marks_prompt])))
    assert json.loads(verdicts.repeat(second).reply.stdout)["text"] == "text+"


@pytest.mark.parametrize("options", [[], ["--project"], ["--shared"]])
def test_the_mod_comes_and_goes_with_the_entries(options, home, project):
    root = project if options else home
    cli("install", HOST, *options, "--dry-run")
    assert not (root / ".claude").exists()
    cli("install", HOST, *options)
    assert files_in(root / MOD) == FILES
    cli("uninstall", HOST, *options)
    assert not (root / ".claude/skills").exists()


def test_install_adds_the_mod_to_an_earlier_releases_entries_and_mends_it(home):
    put(home / ".claude/settings.json", released(HOST, "0.2"))
    assert "The mod is not installed" in found(HOST, "warning")
    cli("install", HOST)
    put(home / MOD / "hooks/register.js", "export const register = (")
    assert "is not this version's" in found(HOST)
    cli("install", HOST)
    assert found(HOST) == found(HOST, "warning") == ""


def test_a_mod_that_was_checked_out_with_crlf_is_current(home):
    cli("install", HOST)
    for name in FILES:
        (home / MOD / name).write_bytes((home / MOD / name).read_bytes().replace(b"\n", b"\r\n"))
    assert found(HOST) == ""


def test_the_persons_own_files_in_the_mods_folder_are_left_alone(home):
    put(home / MOD / "SKILL.md", "How we use tenterhook.")
    cli("install", HOST)
    cli("uninstall", HOST)
    assert files_in(home / MOD) == ["SKILL.md"]
    manifest = put(home / MOD / FILES[0], {"name": "tenterhook"})
    assert "is not ours" in cli("install", HOST).output
    cli("uninstall", HOST)
    assert json.loads(manifest.read_text()) == {"name": "tenterhook"}


def test_doctor_names_the_file_that_switches_the_mod_off(project):
    cli("install", HOST)
    path = put(project / ".claude/settings.json", OFF)
    assert f"{path} switches the mod off" in found(HOST, "warning")
    put(project / ".claude/settings.local.json", {"enabledPlugins": {"tenterhook@skills-dir": True}})
    assert found(HOST, "warning") == ""


def test_doctor_says_that_a_projects_mod_waits_for_the_clients_trust(home, project):
    cli("install", HOST, "--shared")
    assert "until you accept this folder" in found(HOST, "warning")
    put(home / ".claude.json", {"projects": {str(project): {"hasTrustDialogAccepted": True}}})
    assert found(HOST, "warning") == ""


@pytest.mark.parametrize(
    ("command", "is_guarded"),
    [
        (f"echo > ~/{MOD}/hooks/register.js", True),
        (f"rm -r {MOD}", True),
        ("mv ~/.claude/skills ~/old", True),
        ("echo > $CLAUDE_CONFIG_DIR/skills/tenterhook/hooks/hooks.json", True),
        ("claude plugin disable tenterhook@skills-dir", True),
        ("claude plugins disable --all", True),
        ("claude plugin disable formatter", False),
        ("echo > .claude/skills/deploy/SKILL.md", False),
    ],
)
def test_the_gate_guards_the_mod(command, is_guarded, home, monkeypatch):
    cli("install", HOST)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "elsewhere"))
    call = {"command": command.replace("$CLAUDE_CONFIG_DIR", str(home / "elsewhere"))}
    outcome = Hooks.load().dispatch(PreToolUse(tool_name="Bash", tool_input=call, host=HOST))
    assert ("guard-config" in (outcome.reason or "")) == is_guarded
