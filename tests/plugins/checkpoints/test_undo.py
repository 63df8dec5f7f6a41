"""What is recorded of a call, and what `checkpoints` and `undo` make of it."""

import os

import pytest

from tenterhook import Hooks, PostToolUseFailure, data_dir, hookimpl
from tenterhook_plugins.permissions import Permissions
from tests.plugins.checkpoints.support import Place, is_promised, store_files, stored_bytes
from tests.support.terminal import exit_code, spawn


def files_by_call(place):
    return {call["call"]: call["files"] for call in place.listed()}


def test_harm_that_no_gate_can_see_is_undone_exactly(place):
    place.sh(
        "chmod 600 app.py; chmod 750 notes; chmod 755 notes/a.txt; mkdir -p empty/er new/hollow; touch new/f"
    )
    place.sh("ln -s nowhere notes/link")
    before = place.contents()
    assert not place.run(
        "./tidy", really="rm -r notes empty new; echo other > app.py; chmod 644 app.py"
    ).notes
    place.undo()
    assert place.contents() == before


def test_a_write_over_the_only_copy_of_an_ignored_file(repository):
    call = repository.call(tool="Write", tool_input={"file_path": "data/only.csv", "content": "new"})
    repository.before(call)
    repository.write({"data/only.csv": "new"})
    repository.after(call)
    assert files_by_call(repository) == {"Write data/only.csv": ["data/only.csv"]}
    repository.run("./script", really="echo later > data/only.csv")
    repository.run("./script", really="true")
    assert b"later" not in stored_bytes()
    repository.undo()
    assert repository.read("data/only.csv") == "the only copy"


@pytest.mark.parametrize("disabled", [[], ["permissions"]])
def test_secrets_disposables_and_ignored_files_are_not_stored(repository, disabled):
    repository.commit({"build/script.sh": "tracked"})
    unsaved = [
        ".env",
        "notes/server.key",
        "node_modules/a/b.js",
        "notes/__pycache__/a.pyc",
        "build/out",
        "a.log",
    ]
    repository.write(dict.fromkeys(unsaved, "UNSAVED"))
    repository.hooks = Hooks.load(disable=disabled)
    repository.before(repository.call("./script"))
    repository.before(repository.call("rm -r notes .env node_modules"))
    assert b"UNSAVED" not in stored_bytes()
    assert b"tracked" in stored_bytes()


def test_the_line_says_that_build_output_is_not_kept(place):
    place.write({"notes/__pycache__/a.pyc": "cache"})
    assert "except build output" in place.run("rm -r notes").notices[0]


def test_only_the_owner_can_read_the_store_and_it_outlives_the_workspace(repository):
    before = repository.contents()
    repository.run("./script", really="rm -rf .git .gitignore notes src app.py")
    assert [path for path in [*store_files("**/*"), *store_files(".")] if path.stat().st_mode & 0o077] == []
    repository.undo()
    assert repository.contents() == before


def test_a_call_that_only_reads_or_is_blocked_costs_nothing(place):
    place.run("ls notes | wc -l")
    place.before(place.call(tool="Read", tool_input={"file_path": "app.py"}))
    place.before(place.call(tool="WebSearch", tool_input={"query": "git"}))
    assert place.run("sudo true").blocked
    place.stop()
    assert not os.path.exists(os.path.join(data_dir(), "checkpoints"))


@pytest.mark.parametrize("command", ["rm app.py", "./script"])
def test_a_rewrite_of_the_same_size_and_time_is_seen(place, command):
    os.utime(place.root / "app.py", (1, 1))
    place.run("touch earlier")
    place.write({"app.py": "CODE"})
    os.utime(place.root / "app.py", (1, 1))
    place.run(command, really="rm app.py")
    place.undo()
    assert place.read("app.py") == "CODE"


def test_undo_walks_back_deletes_nothing_and_is_itself_undone(place):
    place.run("echo two > app.py")
    place.run("echo three > app.py; touch made")
    place.run("touch made-later")
    place.undo()
    assert place.read("app.py") == "two\n"
    assert "tenterhook undo 5" in place.undo()
    assert place.read("app.py") == "code"
    assert "nothing left to undo" in place.cli("undo", "--yes").stderr
    place.undo("5")
    assert place.read("app.py") == "two\n"
    assert {"made", "made-later"} <= set(place.contents())
    listed = [(call["id"], call["undoes"], call["undone"]) for call in place.listed()]
    assert listed == [
        ("6", "5", False),
        ("5", "1", True),
        ("4", "2", False),
        ("3", None, False),
        ("2", None, True),
        ("1", None, False),
    ]


def test_one_call_is_undone_from_a_subfolder_and_later_work_stays(place):
    place.run("rm app.py")
    place.run("echo later > notes/a.txt")
    assert place.cli("undo", "1", "--yes", folder="notes/deep").exit_code == 0
    assert (place.read("app.py"), place.read("notes/a.txt")) == ("code", "later\n")


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        ("head -c 30000000 /dev/zero > app.py", "is larger than 10 MB"),
        ("git init -q app.py", "holds a repository"),
        ("mkdir app.py && echo KEY=1 > app.py/.env", "is a secret"),
    ],
)
def test_it_refuses_to_replace_what_it_cannot_save(place, obstacle, reason):
    place.run("rm -r app.py notes")
    place.sh(obstacle)
    before = place.contents()
    result = place.cli("undo", "--yes")
    assert result.exit_code == 1 and reason in result.stderr
    assert place.contents() == before


def test_it_never_writes_through_a_link(place, tmp_path):
    place.run("rm notes/a.txt")
    place.sh(f"rm -r notes && ln -s {tmp_path} notes")
    place.undo()
    assert place.read("notes/a.txt") == "first" and not list(tmp_path.iterdir())
    place.undo("2")
    assert os.readlink(place.root / "notes") == str(tmp_path)


def test_it_shows_its_plan_and_needs_a_yes(place):
    place.run("./script", really="rm -r notes/deep; echo new > app.py")
    before = place.contents()
    plan = "  replace  app.py\n  restore  notes/deep/\n  restore  notes/deep/b.txt\n"
    assert place.cli("undo", "--dry-run").output == f"Undo 1 in {place.root}: ./script\n{plan}"
    result = place.cli("undo")
    assert result.exit_code == 1 and "Add --yes" in result.stderr
    for answer, status in (("n", 1), ("y", 0)):
        assert place.contents() == before
        terminal = spawn("undo")
        terminal.expect_exact("Undo it? [y/N]")
        terminal.sendline(answer)
        assert exit_code(terminal) == status
    assert place.read("app.py") == "code"


def test_the_list_keeps_text_as_text_and_names_what_was_not_saved(place):
    place.write({"\x1b[2J\n": "x", ".env": "KEY=1"})
    place.run("./script '\x1b[1m'", really="rm .env *J*")
    _, deleted, unsaved = (lines := place.cli("checkpoints").output.splitlines())
    assert lines[0].endswith(r"./script '\x1b[1m'")
    assert (deleted.strip(), unsaved.strip()) == (r"deleted: \x1b[2J\n", "not saved: .env")
    assert ".env cannot come back: it is a secret" in place.undo()


def test_with_nothing_recorded(place):
    assert place.listed() == []
    assert "nothing to undo" in place.cli("undo").stderr
    place.run("rm app.py")
    assert "There is no checkpoint 7" in place.cli("undo", "7").stderr


def test_parallel_calls_are_each_blamed_for_their_own(place):
    calls = [place.call(command) for command in ("./script", "rm app.py", "rm notes/a.txt")]
    for call in calls:
        place.before(call)
    place.sh("rm app.py notes/a.txt notes/deep/b.txt")
    for call in calls:
        place.after(call)
    assert files_by_call(place) == {
        "./script": ["notes/deep/b.txt"],
        "rm app.py": ["app.py"],
        "rm notes/a.txt": ["notes/a.txt"],
    }
    assert all(call["overlapping"] for call in place.listed())
    assert "ran beside another" in place.undo("1")


def test_the_persons_edit_during_a_deletion_stays(place):
    place.run("rm -r notes", really="rm -r notes; echo mine > app.py")
    place.undo()
    assert (place.read("notes/a.txt"), place.read("app.py")) == ("first", "mine\n")


def test_a_refused_call_is_not_undone_for_the_persons_edit(place):
    place.run("rm notes/a.txt")
    assert place.run("git push -f").decision == "ask"
    place.write({"app.py": "mine"})
    assert place.listed()[0]["unfinished"]
    place.stop()
    place.undo()
    assert (place.read("notes/a.txt"), place.read("app.py")) == ("first", "mine")


def test_a_call_that_a_later_plugin_blocks_leaves_no_record(place):
    @hookimpl
    def pre_tool_use(event):
        return "Not today."

    blocking = Place(place.root, Permissions(), pre_tool_use)
    assert blocking.run("rm app.py").decision == "block"
    place.write({"app.py": "mine"})
    assert place.listed() == []


@pytest.mark.parametrize("command", ["rm app.py", "./script"])
def test_what_is_written_while_the_person_is_asked_is_saved(place, command):
    @hookimpl
    def pre_tool_use(event):
        event.ask("I ask about everything")

    def edit_and_approve(outcome):
        place.write({"app.py": "edited meanwhile"})
        return True

    place = Place(place.root, Permissions(), pre_tool_use)
    call = place.call(command)
    assert not place.before(call, ask=edit_and_approve).blocked
    place.sh("rm app.py")
    place.after(call)
    place.undo("1")
    assert place.read("app.py") == "edited meanwhile"


def test_a_call_that_the_client_asked_about_can_be_undone_once_it_has_run(place):
    call = place.call("find . -name '*.txt' -delete")
    assert place.before(call).decision == "ask"
    place.sh("find . -name '*.txt' -delete")
    place.hooks.dispatch(PostToolUseFailure(**call, error="failed at the end"))
    place.undo()
    assert place.read("notes/deep/b.txt") == "second"


def test_calls_without_ids_are_paired_by_their_input(place):
    for text in ("two", "three"):
        call = place.call("./script", tool_use_id="")
        place.before(call)
        place.write({"app.py": text})
        place.after(call)
    assert [(call["files"], call["unfinished"]) for call in place.listed()] == [(["app.py"], False)] * 2


def test_an_interrupted_call_is_blamed_only_for_what_nothing_else_did(place):
    place.before(place.call("./interrupted"))
    place.sh("rm app.py")
    place.run("./script", really="rm notes/a.txt")
    place.stop()
    place.write({"notes/deep/b.txt": "mine"})
    assert files_by_call(place) == {"./interrupted": ["app.py"], "./script": ["notes/a.txt"]}


@pytest.mark.parametrize(
    ("command", "flags"), [("du -s /; rm app.py", {}), ("./job", {"run_in_background": True})]
)
def test_a_deletion_that_comes_after_the_result(place, command, flags):
    call = place.call(tool_input={"command": command, **flags})
    place.before(call)
    place.after(call)
    place.sh("rm app.py")
    place.undo()
    assert place.read("app.py") == "code"


def test_a_promise_in_the_background_outlasts_the_turn(place):
    call = place.call("du -s /; rm app.py")
    assert is_promised(place.before(call))
    place.after(call, tool_response={"stdout": "", "backgroundTaskId": "b1"})
    place.stop()
    place.sh("rm app.py")
    place.undo()
    assert place.read("app.py") == "code"


def test_in_shadow_it_promises_nothing(place):
    place.hooks = Hooks.load()
    assert is_promised(place.before(place.call("rm app.py")))
    place.config.write_text('shadow = ["checkpoints"]\n' + place.config.read_text())
    place.hooks = Hooks.load()
    assert place.asks("rm app.py")
