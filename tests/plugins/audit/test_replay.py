import json
import os
import uuid

import pytest

from tenterhook import Hooks, PostToolUse, PostToolUseFailure, PreToolUse
from tenterhook_plugins._lookups import disk_lookup, frozen_disk
from tenterhook_plugins.audit import reading
from tests.plugins.audit.support import SAMPLES, enable, json_lines
from tests.support.cli import cli
from tests.support.plugins import bash, write
from tests.support.secrets import KEY

LOG, TRANSCRIPT = (str(SAMPLES / name) for name in ("log_v1.jsonl", "claude_code_transcript.jsonl"))
# What decided the calls in the sample log.
POLICY = """
    @hookimpl(tool="Bash")
    def rewrite_input(event):
        return {"command": event.tool_input["command"].replace("npm install", "npm ci")}

    @hookimpl(tool="Bash")
    def pre_tool_use(event):
        print("chatter")
        if "publish" in event.tool_input["command"]:
            event.ask("This publishes.")
        if "telnet" in event.tool_input["command"]:
            return "Use ssh."
"""
REFUSE_ALL = "@hookimpl\ndef pre_tool_use(event):\n    return f'{event.host} {event.cwd} {event.agent_id}'"


def changes(*arguments):
    found = json_lines(cli("audit", "replay", "--json", *arguments))
    return [(each["original_input"].get("command"), each["was"], each["decision"]) for each in found]


def test_the_same_plugins_change_nothing(home):
    enable(home, POLICY, "disable = ['permissions']")
    assert cli("audit", "replay", LOG).stdout == (
        "Replayed 5 calls: 0 would change. 1 had been masked or shortened, "
        "so plugins did not see their real input.\n"
    )


def test_new_rules_show_as_changes(home):
    enable(home, POLICY.replace("telnet", "ls").replace("npm ci", "pnpm i"))
    assert changes(LOG, "--tool", "Bash") == [
        ("ls", "pass", "block"),
        ("npm install", "pass", "pass"),
        ("telnet example.com", "block", "pass"),
    ]
    output = cli("audit", "replay", LOG).stdout
    assert "pass -> block (policy)\n    Bash: ls\n    Use ssh.\n" in output
    assert 'would run as: {"command": "pnpm i"}' in output and "block (policy) -> pass\n" in output


def test_plugins_see_the_call_as_it_was_made(home):
    enable(home, REFUSE_ALL)
    (change,) = json_lines(cli("audit", "replay", LOG, "--json", "--decision", "allow"))
    assert (change["was"], change["reason"]) == ("ask", "tenterhook /home/user/project agent7")


def test_nothing_runs_and_nothing_is_stored(home, project):
    enable(home)
    Hooks.load().dispatch(bash("touch ran", session_id="one"))
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert cli("audit", "replay").stdout == "Replayed 1 call: 0 would change.\n"
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before
    assert list(project.iterdir()) == []


def test_masking_and_shortening_are_marked_and_change_no_verdict_by_themselves(home):
    enable(home, POLICY)
    hooks = Hooks.load()
    hooks.dispatch(PreToolUse(tool_name="Write", tool_input={"file_path": "a", "content": KEY}))
    hooks.dispatch(bash(f"npm install # {'x' * 20_000}"))
    hooks.dispatch(PreToolUse(tool_name="Write", tool_input={"file_path": "a", "content": "[REDACTED:jwt]"}))
    assert changes() == []
    enable(home, REFUSE_ALL)
    assert [each["marks"] for each in json_lines(cli("audit", "replay", "--json"))] == [
        ["masked"],
        ["shortened"],
    ]
    assert "(policy)  [masked]\n" in cli("audit", "replay").stdout


def test_a_transcript_is_compared_with_what_its_hooks_said(home):
    enable(home, config="disable = ['permissions']")
    assert changes(TRANSCRIPT) == [
        ("echo deny", "block", "pass"),
        ("echo ask", "ask", "pass"),
        ("echo rewrite", "pass", "pass"),
        ("echo two", "block", "pass"),
    ]
    assert "Replayed 10 calls" in cli("audit", "replay", TRANSCRIPT).stdout  # two were invalid


def test_a_transcripts_subagent_and_folder_reach_the_plugins(home):
    enable(home, REFUSE_ALL)
    last = json_lines(cli("audit", "replay", TRANSCRIPT, "--json"))[-1]
    assert last["agent_id"] and last["reason"] == f"claude-code /home/user/project {last['agent_id']}"


def test_a_folder_of_transcripts_is_searched_and_its_secrets_are_not_shown(home, project):
    enable(home, POLICY, "[plugins.redact]\npatterns = ['ACME-1']")
    call = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": f"telnet {KEY} ACME-1"}}
    write(project / "all/one/a.jsonl", json.dumps({"type": "assistant", "message": {"content": [call]}}))
    write(project / "all/notes.txt", "not read")
    assert changes("all") == [("telnet [MASKED:github-token] [MASKED:custom]", "pass", "block")]


def test_what_is_neither_a_log_nor_a_transcript_is_refused(home, project):
    enable(home)
    assert "There is no .jsonl file" in cli("audit", "replay", ".").stderr
    for text in ("hello", '{"a": 1}', '{"type": "response_item", "payload": {}}'):
        refusal = cli("audit", "replay", str(write(project / "a.jsonl", text)))
        assert refusal.exit_code == 1 and "not an audit log or a Claude Code transcript" in refusal.stderr


def test_a_long_run_shows_progress_apart_from_its_results(home, monkeypatch):
    enable(home)
    monkeypatch.setattr(reading, "QUIET_SECONDS", 0)
    shown = cli("audit", "replay", LOG, "--json")
    assert json_lines(shown) and "records read (" in shown.stderr


def test_a_call_that_a_forked_session_repeats_counts_once(home, project):
    enable(home)
    fork = write(project / "fork.jsonl", (SAMPLES / TRANSCRIPT).read_text())
    assert "Replayed 10 calls" in cli("audit", "replay", TRANSCRIPT, str(fork)).stdout


def test_the_disk_is_taken_as_unchanging_only_during_a_replay(project):
    exists = disk_lookup(os.path.exists)
    with frozen_disk():
        assert not exists(project / "new")
        write(project / "new", "")
        assert not exists(project / "new") and exists(project)
    assert exists(project / "new")


@pytest.mark.parametrize(
    ("commands", "asked"),
    [
        (["echo hi > {new}", "rm {new}"], []),
        (["mkdir {new}", "rm -r {new}"], []),
        (["rm {new}"], ["rm {new}"]),
        (["cat {new}", "echo hi > {new}", "rm {new}"], ["rm {new}"]),
        (["mkdir {new}", "mv notes.txt {new}/notes.txt", "rm -r {new}"], ["rm -r {new}"]),
        (["echo hi > ~/new", "rm ~/new"], ["echo hi > ~/new", "rm ~/new"]),
    ],
)
def test_a_replayed_session_owns_the_temporary_files_that_it_made(commands, asked, home, project):
    new = f"/tmp/absent-{uuid.uuid4()}"
    enable(home, "", "disable = ['permissions']")
    hooks = Hooks.load()
    for command in commands:
        hooks.dispatch(bash(command.format(new=new), session_id="one", host="claude-code"))
    enable(home)
    assert changes() == [(command.format(new=new), "pass", "ask") for command in asked]
    assert "tenterhook allow" not in cli("audit", "replay").stdout


def read_env(number, **fields):
    call = {"session_id": "one", "host": "claude-code", "tool_use_id": str(number), **fields}
    return {"tool_name": "Read", "tool_input": {"file_path": ".env"}, **call}


@pytest.mark.parametrize(
    ("calls", "asked"),
    [
        ([(PostToolUse, {}), (PostToolUse, {}), (PostToolUse, {})], ["0"]),
        ([(None, {}), (PostToolUseFailure, {}), (PostToolUse, {}), (None, {})], ["0", "1", "2"]),
        ([(PostToolUse, {}), (PostToolUse, {"session_id": "two"})], ["0", "1"]),
        ([(PostToolUse, {"permission_mode": "auto"})] * 2 + [(PostToolUse, {})] * 2, ["0", "2"]),
    ],
)
@pytest.mark.parametrize("had_a_gate", [False, True])
def test_a_replay_asks_about_a_file_as_often_as_the_gate_would(calls, asked, had_a_gate, home):
    enable(home, config="" if had_a_gate else "disable = ['permissions']")
    hooks, live = Hooks.load(), []
    for number, (result, fields) in enumerate(calls):
        if hooks.dispatch(PreToolUse(**read_env(number, **fields))).decision == "ask":
            live.append(str(number))
        if result:
            hooks.dispatch(result(**read_env(number, **fields)))
    enable(home)
    changed = [each["tool_use_id"] for each in json_lines(cli("audit", "replay", "--json"))]
    assert (live, changed) == ((asked, []) if had_a_gate else ([], asked))


def test_the_persons_yes_lasts_in_a_replay_even_if_its_call_is_not_chosen(home):
    enable(home)
    hooks, answers = Hooks.load(), iter([False, True])
    calls = [PreToolUse(**read_env(number, host="tenterhook")) for number in range(3)]
    decisions = [hooks.dispatch(call, ask=lambda _: next(answers)).decision for call in calls]
    assert decisions == ["block", "allow", "pass"]
    assert changes() == changes("--decision", "pass") == []


def test_a_yes_lasts_from_a_transcripts_first_call_that_succeeded(home, project):
    enable(home)
    lines = []
    for name in "abc":
        call = {"type": "tool_use", "id": name, "name": "Read", "input": {"file_path": ".env"}}
        result = {"type": "tool_result", "tool_use_id": name, "is_error": name == "a"}
        for kind, block in (("assistant", call), ("user", result)):
            lines.append(json.dumps({"type": kind, "sessionId": "one", "message": {"content": [block]}}))
    transcript = write(project / "a.jsonl", "\n".join(lines))
    found = json_lines(cli("audit", "replay", "--json", str(transcript)))
    assert [each["tool_use_id"] for each in found] == ["a", "b"]
