"""Where two settings files run us, each event is judged once."""

import os
from pathlib import Path

import pytest

from tenterhook import data_dir
from tenterhook._process.claims import Claim
from tests.support.clients import bash, denial, local_plugin, sample
from tests.support.secrets import KEY
from tests.support.worker import CLAUDE, Entry, does, finish, wait_until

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


def test_so_are_identical_calls_that_come_together(entries, project):
    (project / "wait").touch()
    started = [entry.start(bash("gemini", "ls")) for entry in entries * 2]
    wait_until(lambda: (project / "judged").exists() and (project / "judged").read_text() == "xx")
    (project / "wait").unlink()
    assert all(denial("gemini", finish(process).reply).startswith("Verdict") for process in started)
    assert (project / "judged").read_text() == "xx"


def test_if_the_first_dies_the_second_judges(entries, project):
    (project / "die").touch()
    assert "exited with 1" in entries[0].judge() and entries[1].judge() == "Verdict 2"


def test_an_old_verdict_is_not_repeated_and_is_cleared_away(entries):
    for command in ("ls", "pwd"):
        entries[0].judge(command)
    for path in Path(data_dir(), "verdicts").iterdir():
        os.utime(path, (0, 0))
    assert entries[1].judge("ls") == "Verdict 3"
    assert len(list(Path(data_dir(), "verdicts").glob("*-*"))) == 1


def test_an_entry_with_other_plugins_judges_for_itself():
    assert Entry("--disable=permissions").judge("sudo ls") is None
    assert Entry(name="project").judge("sudo ls")


def test_both_replace_the_output_and_no_file_holds_it(home):
    local_plugin(home, does("return event.output.replace('hello', 'goodbye')", "rewrite_output"))
    payload = sample(CLAUDE, "after", tool_response={"stdout": f"hello {KEY}", "stderr": ""})
    for name in ("user", "project"):
        reply = Entry(name=name).send(payload).reply
        assert reply["hookSpecificOutput"]["updatedToolOutput"]["stdout"] == f"goodbye {KEY}"
    stored = [path.read_bytes() for path in Path(data_dir()).rglob("*") if path.is_file()]
    assert KEY.encode() not in b"".join(stored)


def test_the_second_waits_as_long_as_the_first_has_asked_for(home, project):
    slow = "event.extend_deadline(60); open('judged', 'a').write('x'); time.sleep(2); return 'Go on.'"
    local_plugin(home, does(slow, "stop"))
    entries = [Entry("--deadline=1", name=name) for name in ("user", "project")]
    for entry in entries:
        entry.warm_up()
    started = [entry.start(sample(CLAUDE, "stop")) for entry in entries]
    assert [finish(process).reply["reason"] for process in started] == ["Go on."] * 2
    assert (project / "judged").read_text() == "x"


def test_one_verdict_is_never_stored_twice_in_the_same_bytes():
    """Or two files under one key would give each other's text away."""
    folder = Path(data_dir(), "verdicts")
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(2):
        claim = Claim(b"key", "user")
        assert claim.take(number, print)
        claim.share("It quotes a SECRET.")
        claim.release()
    first, second = (path.read_bytes() for path in folder.glob("*-*"))
    assert first != second and b"SECRET" not in first + second
