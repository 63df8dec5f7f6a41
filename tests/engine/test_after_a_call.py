"""A result tells what its call read and wrote, although the call has changed the folder and the disk."""

import asyncio
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tenterhook import Hooks, PostToolUse, PostToolUseFailure, PreToolUse, data_dir, hookimpl
from tests.support.plugins import bash, plugin, write


class Witness:
    def __init__(self):
        self.seen = []

    @hookimpl
    def observe(self, event):
        self.seen.append(
            {
                "writes": event.writes(),
                "python": event.writes("d/*.py"),
                "reads": event.reads(),
                "commands": [(each.source, each.cwd) for each in event.commands()],
                "accesses": [
                    (each.action, each.real, each.text, each.source) for each in event.script.accesses
                ],
                "understood": event.understood,
            }
        )


def seen_at(kind, command, cwd, project, **fields):
    """Each event gets new hooks, as it would in another process."""
    witness = Witness()
    known = {"session_id": "s", "tool_use_id": "1", "cwd": cwd, "project_dir": project, **fields}
    outcome = Hooks([witness]).dispatch(kind(tool_name="Bash", tool_input={"command": command}, **known))
    assert not outcome.errors
    return witness.seen[0]


@pytest.mark.parametrize("kind", [PostToolUse, PostToolUseFailure])
@pytest.mark.parametrize(
    ("command", "ends_in", "written"),
    [
        ("cd d && echo x >> a.py", "d", ["d/a.py"]),
        ("cd d && cat a.py", "d", []),
        ("echo x > new.py; cd d", "d", ["new.py"]),
        ("rm *.py", ".", ["b.py", "c.py"]),
        ("cat *.py > all.txt; touch z.py", ".", ["all.txt", "z.py"]),
        ("mv d e", ".", ["d", "e"]),
        ("cp -r d e", ".", ["e"]),
        ("echo x > link; rm link", ".", ["link"]),
    ],
)
def test_a_result_tells_the_same_paths_and_commands_as_its_call(project, kind, command, ends_in, written):
    for name in "d/a.py", "b.py", "c.py":
        write(project / name, "")
    (project / "link").symlink_to("d/a.py")
    before = seen_at(PreToolUse, command, project, project)
    subprocess.run(["sh", "-c", command], cwd=project, check=True)
    assert seen_at(kind, command, project / ends_in, project) == before
    assert sorted(before["writes"]) == [str(project / name) for name in written]


def test_calls_side_by_side_each_keep_their_own_folder(project):
    for name in "a", "b":
        seen_at(PreToolUse, "cd d && touch x", project / name, project, tool_use_id=name)
    for name in "a", "b", "a":
        seen = seen_at(PostToolUse, "cd d && touch x", project / "b/d", project, tool_use_id=name)
        assert seen["writes"] == (str(project / name / "d/x"),)


def test_a_record_holds_no_text_of_the_command_and_goes_after_its_result(project, monkeypatch):
    monkeypatch.setattr("tenterhook._engine.scripts.DOCUMENTS", 1)

    def stored():
        return "".join(path.read_text() for path in Path(data_dir()).glob("state/*/*.json"))

    seen_at(PreToolUse, "echo swordfish > first.txt", project, project)
    assert "first.txt" in stored() and "swordfish" not in stored()
    seen_at(PostToolUse, "echo swordfish > first.txt", project, project)
    seen_at(PreToolUse, "touch second.txt", project, project)
    assert "first.txt" not in stored()


def test_a_call_with_no_result_is_stored_again_by_few_of_the_later_calls(project):
    hooks = Hooks([Witness()])
    hooks.dispatch(bash("touch refused.txt", session_id="s", cwd=project))
    (document,) = Path(data_dir()).glob("state/*/*.json")
    versions = set()
    for number in range(50):
        hooks.call_tool(bash("touch a", session_id="s", tool_use_id=str(number), cwd=project), lambda _: "")
        versions.add(document.read_text())
    assert len(versions) <= 5
    assert all("refused.txt" in text for text in versions)


def test_a_hundred_calls_at_once_each_keep_their_own_folder(project):
    witness = Witness()
    hooks, numbers = Hooks([witness]), list(map(str, range(100)))
    call = {"tool_name": "Bash", "tool_input": {"command": "touch x"}, "session_id": "s"}
    for number in numbers:
        hooks.dispatch(PreToolUse(**call, tool_use_id=number, cwd=project / number))
    for number in numbers:
        hooks.dispatch(PostToolUse(**call, tool_use_id=number, cwd=project))
        assert witness.seen[-1]["writes"] == (str(project / number / "x"),)


def test_a_result_whose_call_was_not_seen_is_read_from_its_own_folder(project):
    assert seen_at(PostToolUse, "touch a", project / "d", project)["writes"] == (str(project / "d/a"),)


class SpyStore:
    def __init__(self):
        self.data, self.threads = {}, []

    @contextmanager
    def open(self, session_id, owner):
        self.threads.append(threading.current_thread())
        yield self.data


@pytest.mark.parametrize(
    ("command", "hook", "options", "asks", "opened"),
    [
        ("touch a", "pre_tool_use", {}, True, 0),
        ("touch a", "post_tool_use", {"tool": "Edit"}, True, 0),
        ("cat a", "post_tool_use", {}, True, 0),
        ("touch a", "post_tool_use", {}, False, 1),
        ("touch a", "post_tool_use", {}, True, 2),
    ],
)
def test_the_store_is_opened_only_where_a_hook_could_be_misled(command, hook, options, asks, opened):
    def look(event):
        if asks:
            event.writes()

    store = SpyStore()
    hooks = Hooks([plugin("p", options, **{hook: look})], store=store)
    assert hooks.call_tool(bash(command, session_id="s"), lambda _: "done").text == "done"
    assert len(store.threads) == opened


def test_an_async_hook_learns_what_a_call_wrote_without_the_store_stalling_its_loop(project):
    @hookimpl
    async def post_tool_use(event):
        return " ".join(event.writes("*.py"))

    doomed, store = write(project / "a.py", ""), SpyStore()
    hooks = Hooks([post_tool_use], store=store)
    reply = asyncio.run(hooks.acall_tool(bash("rm a.*", session_id="s"), lambda _: doomed.unlink()))
    assert reply.after.reason == str(doomed)
    assert len(store.threads) == 2 and threading.current_thread() not in store.threads
