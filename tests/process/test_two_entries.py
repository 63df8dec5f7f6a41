"""Where two settings files run us, each event is judged once."""

import json
import sys
import time
from pathlib import Path

import pytest

from tenterhook import Hooks, data_dir
from tenterhook._process import judge
from tenterhook._process.request import Request, parse_options
from tests.support.clients import bash, denial, local_plugin, run_hook, sample
from tests.support.secrets import KEY
from tests.support.worker import (
    CLAUDE,
    NAMES_ITS_PROCESS,
    WAITS_WHEN_TOLD,
    Entry,
    does,
    finish,
    hook_command,
    wait_until,
    worker_pids,
)

COUNTS = """
with open('judged', 'a+') as file:
        file.write('x'); file.seek(0); count = len(file.read())
    while os.path.exists('wait'): time.sleep(0.02)
    if os.path.exists('die'): os.unlink('die'); os._exit(1)
    event.notify('Look.')
    return f'Verdict {count}'
""".strip()


@pytest.fixture
def entries(home):
    local_plugin(home, does(COUNTS))
    return Entry(host="gemini"), Entry(host="gemini", name="shared")


def test_the_second_entry_repeats_the_decision_without_the_notices(entries):
    first, second = (entry.send(bash("gemini", "ls")).reply for entry in entries)
    assert denial("gemini", first) == denial("gemini", second) == "Verdict 1"
    assert "Look." in first["systemMessage"] and "systemMessage" not in second


def test_identical_calls_are_each_judged_whichever_entry_comes_first_or_is_skipped(entries):
    user, shared = entries
    order = (user, shared, shared, user, user, user, shared, shared, shared, shared)
    assert [int(entry.judge()[-1]) for entry in order] == [1, 1, 2, 2, 3, 4, 3, 4, 5, 6]


def test_identical_calls_that_come_together_are_each_judged(entries, project):
    (project / "wait").touch()
    started = [entry.start(bash("gemini", "ls")) for entry in entries * 2]
    wait_until(lambda: (project / "judged").exists() and (project / "judged").read_text() == "xx")
    (project / "wait").unlink()
    assert all(denial("gemini", finish(process).reply).startswith("Verdict") for process in started)
    assert (project / "judged").read_text() == "xx"


def test_if_the_first_entrys_worker_dies_the_second_entry_judges(entries, project):
    (project / "die").touch()
    assert "exited with 1" in entries[0].judge() and entries[1].judge() == "Verdict 2"


def test_entries_share_a_verdict_unless_their_variables_lead_to_other_config(entries, tmp_path):
    user, shared = entries
    assert user.judge(HOOK_FOLDER="mine") == shared.judge(HOOK_FOLDER="ours") == "Verdict 1"
    assert user.judge("pwd", HOOK_FOLDER="mine") == "Verdict 2"
    assert shared.judge("pwd", XDG_CONFIG_HOME=str(tmp_path)) is None


def test_an_old_verdict_is_not_repeated(monkeypatch):
    payload, verdicts = json.dumps(bash(CLAUDE, "ls")).encode(), judge.RecentVerdicts()
    first, second, third = (Request(parse_options(["--entry", name]), payload) for name in "abc")
    verdicts.remember(first, judge.answer(first, Hooks([])))
    assert verdicts.repeat(second) is not None
    monkeypatch.setattr(judge, "REMEMBER_SECONDS", -1)
    assert verdicts.repeat(third) is None


def test_every_spelling_of_an_entry_reaches_the_same_worker(home):
    local_plugin(home, NAMES_ITS_PROCESS)
    other_python = Path(sys.executable).with_name(
        "python3" if sys.executable.endswith("python") else "python"
    )
    entries = [
        Entry(names_client=False),
        Entry("--deadline=20", name="project"),
        hook_command(name="shared", python=other_python),
    ]
    pids = [entry.judge(f"echo {number}") for number, entry in enumerate(entries)]
    pids.append(denial(CLAUDE, run_hook(CLAUDE, bash(CLAUDE, "ls")).reply))
    assert [int(pid) for pid in pids] == worker_pids() * 4


def test_the_model_reads_a_failing_check_once(home, project):
    check = '[[plugins.checks.after_edit]]\nfiles = "*"\nrun = "echo wrong$((1 + 1)); false"'
    local_plugin(home, "", f'enable = ["checks"]\n{check}')
    payload = sample(CLAUDE, "PostToolUse.Write")
    Path(payload["tool_input"]["file_path"]).touch()
    started = [Entry(name=name).start(payload) for name in ("user", "shared")]
    assert sorted(b"wrong2" in finish(process).stdout for process in started) == [False, True]


def test_a_sessions_start_and_end_are_each_judged_once(home, project):
    counts = "open('judged', 'a').write(type(event).__name__)"
    local_plugin(home, does(counts, "session_start") + does(counts, "session_end"))
    for kind in ("SessionStart", "SessionEnd"):
        for name in ("user", "shared"):
            Entry(name=name).event(kind, session_id="one")
    assert (project / "judged").read_text() == "SessionStartSessionEnd"


def test_both_copies_of_an_event_behind_a_slow_hook_share_one_process(home, project):
    local_plugin(home, WAITS_WHEN_TOLD)
    slow = Entry().start(bash(CLAUDE, "wait"))
    wait_until((project / "waiting").exists)
    first = Entry().judge()
    time.sleep(3.5)  # a client may run its entries in turn, on a busy machine
    second = Entry(name="shared").judge()
    (project / "go").touch()
    assert first == second != denial(CLAUDE, finish(slow).reply)


@pytest.mark.parametrize("flags", [["--disable=permissions"], ["--config", "lax.toml"]])
def test_an_entry_with_other_plugins_judges_for_itself(flags, project):
    (project / "lax.toml").write_text('disable = ["permissions"]')
    assert Entry(*flags).judge("sudo ls") is None
    assert Entry(name="project").judge("sudo ls")


def test_both_entries_replace_the_output_and_no_file_holds_it(home):
    local_plugin(home, does("return event.output.replace('hello', 'goodbye')", "rewrite_output"))
    payload = sample(CLAUDE, "after", tool_response={"stdout": f"hello {KEY}", "stderr": ""})
    for name in ("user", "project"):
        reply = Entry(name=name).send(payload).reply
        assert reply["hookSpecificOutput"]["updatedToolOutput"]["stdout"] == "goodbye [REDACTED:github-token]"
    stored = [path.read_bytes() for path in Path(data_dir()).rglob("*") if path.is_file()]
    assert KEY.encode() not in b"".join(stored)


def test_the_second_entry_waits_as_long_as_the_first_has_asked_for(home, project):
    slow = "event.extend_deadline(60); open('judged', 'a').write('x'); time.sleep(2); return 'Go on.'"
    local_plugin(home, does(slow, "stop"))
    entries = [Entry("--deadline=1", name=name) for name in ("user", "project")]
    entries[0].warm_up()
    started = [entry.start(sample(CLAUDE, "stop")) for entry in entries]
    assert [finish(process).reply["reason"] for process in started] == ["Go on."] * 2
    assert (project / "judged").read_text() == "x"


def test_a_start_that_comes_between_two_copies_of_a_prompt_loses_no_verdict(home, project):
    local_plugin(home, does("open('judged', 'a').write('x')", "user_prompt_submit"))
    for name, kind in (("user", "prompt"), ("user", "SessionStart"), ("shared", "prompt")):
        Entry(name=name).event(kind, session_id="one")
    assert (project / "judged").read_text() == "x"
