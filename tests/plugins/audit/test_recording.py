import itertools
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenterhook import Hooks, PreToolUse, SessionStart, Stop, UserPromptSubmit, hookimpl
from tenterhook_plugins.audit import Audit
from tenterhook_plugins.audit.log import MAX_INPUT, MAX_TEXT, Cleaner
from tenterhook_plugins.redact import Redact
from tests.plugins.audit.support import SAMPLES, enable, log_path, records, rows
from tests.support import agent
from tests.support.cli import cli
from tests.support.plugins import bash, plugin, raises, result, user_config, write
from tests.support.secrets import KEY, KEY_LINES, pem


def recorded(tool_input, *plugins):
    outcome = Hooks([*plugins, Audit]).dispatch(PreToolUse(tool_name="Tool", tool_input=tool_input))
    assert not outcome.errors
    return records()[-1]


def test_a_call_leaves_its_verdict_and_its_result(project):
    rewriter = plugin("ci", rewrite_input=lambda event: {"command": "npm ci"})
    asker = plugin("asker", pre_tool_use=lambda event: event.ask("sure?"))
    event = bash(
        "npm install", session_id="s", tool_use_id="t", agent_id="a1", agent_type="Plan", host="codex"
    )
    Hooks([rewriter, asker, Audit]).call_tool(event, lambda tool_input: "added", ask=lambda outcome: True)
    verdict, outcome = records()
    assert abs((datetime.fromisoformat(verdict.pop("time")) - datetime.now(UTC)).total_seconds()) < 100
    assert verdict == {
        "version": 1,
        "event": "PreToolUse",
        "session_id": "s",
        "agent_id": "a1",
        "agent_type": "Plan",
        "host": "codex",
        "cwd": str(project),
        "project_dir": str(project),
        "permission_mode": "default",
        "tool_name": "Bash",
        "tool_use_id": "t",
        "original_input": {"command": "npm install"},
        "tool_input": {"command": "npm ci"},
        "decision": "allow",
        "plugin": "asker",
        "reason": "sure?",
        "answer": True,
        "halt": False,
        "rewritten_by": ["ci"],
        "errors": [],
        "masked": [],
        "shortened": [],
    }
    assert (outcome["event"], outcome["output"], outcome["agent_id"]) == ("PostToolUse", "added", "a1")
    assert outcome["duration_ms"] >= 0 and outcome["output_size"] == 5
    kept = records(SAMPLES / "log_v1.jsonl")
    assert {*verdict, "time"} >= kept[0].keys() and outcome.keys() >= kept[1].keys()


def test_events_other_than_calls_and_prompts_are_recorded_only_when_a_plugin_decides():
    picky = plugin(
        "picky", user_prompt_submit=lambda e: "no" if "key" in e.prompt else None, stop=lambda e: "more"
    )
    hooks = Hooks([picky, Audit], max_continuations=1)
    events = [UserPromptSubmit(prompt="hi"), UserPromptSubmit(prompt=f"key {KEY}")]
    for event in (SessionStart(), *events, Stop(), Stop(stop_hook_active=True)):
        hooks.dispatch(event)
    assert [(each["event"], each["decision"], each["halt"], each.get("prompt")) for each in records()] == [
        ("UserPromptSubmit", "pass", False, None),
        ("UserPromptSubmit", "block", False, "key [MASKED:github-token]"),
        ("Stop", "block", False, None),
        ("Stop", "pass", True, None),
    ]


def test_a_dry_run_stores_nothing(home):
    Hooks([Audit]).dispatch(bash(dry_run=True))
    assert list(home.iterdir()) == []


def test_six_fates_give_six_rows_that_say_who_decided(home):
    def gate(event):
        if event.tool_input["command"] == "echo ask":
            event.ask("sure?")
        return "no" if event.tool_input["command"] == "echo block" else None

    replies = [
        *map(agent.bash, ("echo ok", "exit 3", "echo block", "echo ask")),
        agent.call("Nope"),
        agent.call("Bash"),
    ]
    agent.run(
        [agent.together(*replies)], [plugin("gate", pre_tool_use=gate), Audit], ask=lambda outcome: False
    )
    enable(home)
    assert [(*row[1:3], row[-1].rstrip("0123456789.ms ")) for row in rows(cli("audit").stdout)] == [
        ("pass", "Bash", "ok"),
        ("pass", "Bash", "failed"),
        ("block", "Bash", "gate"),
        ("block", "Bash", "person (gate)"),
        ("invalid", "Nope", "tenterhook, unknown tool"),
        ("invalid", "Bash", "tenterhook, invalid input"),
    ]


def test_with_a_directory_for_a_log_the_tool_runs_once_and_the_person_is_told(project):
    chat = agent.run([agent.bash("echo x >> ran; echo out")], [Audit(str(project))])
    assert (project / "ran").read_text() == "x\n" and chat.outputs == ["out\n"]
    assert f"cannot write {project}: Is a directory" in chat.notes[0]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_trimmer_a_redactor_and_an_auditor_work_in_any_order(order, home, project):
    write(project / "file", f"key {KEY}\n" + "x" * 99)
    plugins = [plugin("trim", rewrite_output=lambda event: event.output[:30]), Redact, Audit]
    chat = agent.run([agent.bash("cat file")], [plugins[place] for place in order])
    assert chat.outputs == ["key [REDACTED:github-token]" + "\nxx" * (order.index(1) < order.index(0))]
    assert KEY[4:12] not in json.dumps(chat.model.requests) + log_path().read_text()
    enable(home)
    assert len(rows(cli("audit").stdout)) == 1


@pytest.mark.parametrize("crashes", [False, True])
def test_a_key_reaches_neither_the_model_nor_the_log(crashes, project, monkeypatch):
    def lookup() -> list:
        """Look something up."""
        return [{"type": "text", "text": json.dumps({"rows": [{"note": f"line\n{KEY}"}]})}]

    class Tools:
        @hookimpl
        def agent_tools(self):
            return [lookup]

    if crashes:
        monkeypatch.setattr("tenterhook_plugins.redact.mask", lambda text, secrets: int(text))
    write(project / "file", KEY)
    calls = agent.together(agent.bash("cat file"), agent.call("lookup"), agent.bash("cat file; exit 1"))
    chat = agent.run([calls], [Tools, Redact, Audit])
    assert [
        "Output withheld" in output if crashes else "[REDACTED:" in output for output in chat.outputs
    ] == [True] * 3
    assert len(records()) == 7 and KEY[4:12] not in json.dumps([chat.model.requests, chat.notes, records()])


def test_every_field_is_masked_without_redact():
    tool_input = {
        KEY: 1,
        KEY + "x": 2,
        "deep": [{"password": "hunter two", "secret": 123456}],
        "raw": KEY.encode(),
    }
    gate = plugin("gate", pre_tool_use=lambda event: f"{KEY} and hunter two")
    record = recorded(tool_input, gate)
    assert record["tool_input"] == {
        "[MASKED:github-token]": 1,
        "[MASKED:github-token]#1": 2,
        "deep": [{"password": "[MASKED:password]", "secret": "[MASKED:secret]"}],
        "raw": "b'[MASKED:github-token]'",
    }
    assert record["masked"] == ["original_input", "tool_input", "reason"]
    hooks = Hooks([plugin("broken", pre_tool_use=raises(ValueError(KEY))), Audit])
    hooks.dispatch(bash(session_id=KEY, cwd=f"/{KEY}"))
    hooks.dispatch(result(pem()))
    assert not any(secret in log_path().read_text() for secret in (KEY[4:], "hunter", *KEY_LINES))


def test_the_users_patterns_mask_the_log_too():
    record = recorded({"command": "echo ACME-12"}, Redact([r"ACME-\d+"]))
    assert record["original_input"] == {"command": "echo [MASKED:custom]"}


@pytest.mark.parametrize(("field", "limit"), [("tool_input", MAX_INPUT), ("output", MAX_TEXT)])
def test_no_cut_leaves_half_a_key(field, limit):
    for shift in range(0, len(KEY), 3):
        padding = " " * (limit // 2 - shift)
        cleaned = Cleaner().clean({field: f"{padding}{KEY}{' ' * limit}{KEY}{padding}"})
        assert cleaned["masked"] == cleaned["shortened"] == [field]
        assert not any(KEY[at : at + 4] in cleaned[field] for at in range(len(KEY) - 3))


@pytest.mark.parametrize(
    "large",
    ["é" * 500_000, ["x" * 9_000] * 200, [0] * 50_000, dict.fromkeys(map(str, range(20_000))), "deep"],
    ids=["text", "texts", "numbers", "keys", "deep"],
)
def test_a_record_stays_small_and_keeps_the_other_arguments(large):
    large = json.loads("[" * 100 + "]" * 100) if large == "deep" else large
    record = recorded({"large": large, "file_path": "a.txt"})
    assert record["tool_input"]["file_path"] == "a.txt" and "original_input" in record["shortened"]
    assert log_path().stat().st_size < 200_000


def test_what_json_lacks_becomes_text():
    assert recorded({"n": float("inf"), "1": {2}, "s": "\ud800\u2028"})["tool_input"] == {
        "n": "inf",
        "1": "{2}",
        "s": "\ud800\u2028",
    }


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=5)
KEYS = st.text(max_size=2)


@given(
    st.dictionaries(
        KEYS,
        st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8),
    )
)
def test_an_ordinary_input_is_kept_exactly(tool_input):
    assert Cleaner().clean({"tool_input": tool_input}) == {
        "tool_input": tool_input,
        "masked": [],
        "shortened": [],
    }


def test_a_relative_path_starts_at_the_project(project):
    Hooks([Audit("日志 files/a.jsonl")]).dispatch(bash(cwd=project / "sub", project_dir=project))
    assert len(records(project / "日志 files/a.jsonl")) == 1


@pytest.mark.parametrize("setting", ["path = ''", "max_days = 0", "max_megabytes = -1", "max_days = nan"])
def test_a_bad_setting_is_named(home, setting):
    user_config(home, f"enable = ['audit']\n[plugins.audit]\n{setting}")
    refusal = cli("audit")
    assert refusal.exit_code == 1 and f"[plugins.audit]: {setting.split()[0]}" in refusal.stderr


def test_recording_imports_nothing_heavy():
    source = """
import sys, tenterhook
from tenterhook_plugins import audit, redact
hooks = tenterhook.Hooks([audit.Audit, redact.Redact])
hooks.call_tool(tenterhook.PreToolUse(tool_name="Bash", tool_input={"command": "ls"}), str)
print(*{"click", "rich"}.intersection(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "\n"
    assert len(records()) == 2
