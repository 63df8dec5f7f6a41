"""What the person types and sees: `checkpoints`, `diff` and `undo`."""

import json
import random
import re
import shutil
import sys
from pathlib import Path

import click
import pytest

from tenterhook._trust import set_trusted
from tenterhook_plugins.audit.log import record_undo, undo_log
from tenterhook_plugins.checkpoints import diff, display
from tests.plugins.checkpoints.support import store_files

LINES = "".join(f"line {number}\n" for number in range(1, 21))
KEY_LINES = [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8c{n:02}" for n in range(20)]
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))


def rows(output):
    return [" ".join(line.split()) for line in output.splitlines()]


@pytest.fixture
def refactored(place):
    """One turn that edits, creates, moves and deletes."""
    place.write({"app.py": LINES, "src/old/tax.py": "rate = 1\n"})
    place.prompt("Tidy the\nproject")
    place.run_write("app.py", LINES.replace("line 9\n", "nine\nand a half\n"))
    place.run("python move.py", really=lambda: (place.root / "src/old").rename(place.root / "src/new"))
    place.run("rm -r notes", really=lambda: shutil.rmtree(place.root / "notes"))
    place.stop()
    return place


def test_the_list_has_each_turn_with_its_calls_and_a_count_of_lines_for_each_file(refactored):
    deletion, move, edit = refactored.listed()
    assert rows(refactored.cli("checkpoints").output) == [
        f"turn {edit['turn']} just now Tidy the project",
        f"{deletion['id']} rm -r notes",
        "notes/a.txt -1 deleted",
        "notes/deep/b.txt -1 deleted",
        f"{move['id']} python move.py",
        "src/{old → new}/tax.py moved",
        f"{edit['id']} Write app.py",
        "app.py +2 -1",
    ]


def test_the_json_list_keeps_its_fields_and_names_the_turn(refactored):
    deletion = refactored.listed()[0]
    names = ["notes", "notes/a.txt", "notes/deep", "notes/deep/b.txt"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d", deletion.pop("time"))
    assert int(deletion.pop("turn")) < int(deletion.pop("id"))
    assert deletion == {
        "call": "rm -r notes",
        "session_id": "session",
        "files": names,
        "deleted": names,
        "changed": [],
        "created": [],
        "unsaved": {},
        "undoes": None,
        "undone": False,
        "unfinished": False,
        "overlapping": False,
    }


def test_an_undone_turn_is_marked_and_its_undo_is_listed_first(refactored):
    turn = refactored.listed()[0]["turn"]
    said = refactored.undo("--turn")
    undo = refactored.listed()[0]
    assert undo["undoes"] == turn and said.endswith(f"tenterhook undo {undo['id']}\n")
    assert f"turn {turn} just now Tidy the project (undone)" in rows(refactored.cli("checkpoints").output)


def test_a_big_folder_is_one_row_and_a_long_list_is_folded(place):
    place.write({f"notes/{number}.txt": "text" for number in range(30)})
    place.run("rm -r notes", really=lambda: shutil.rmtree(place.root / "notes"))
    place.run("make", really={f"{number}.c": "code" for number in range(30)})
    listed = rows(place.cli("checkpoints").output)
    assert "notes/ deleted, 32 files" in listed
    assert f"and 22 more: tenterhook diff {place.listed()[0]['id']}" in listed
    assert "restore notes/ 32 files" in rows(place.cli("undo", place.listed()[1]["id"], "--dry-run").output)


def test_a_call_with_no_result_is_listed_with_what_has_changed_since(place):
    place.before(place.call("python slow.py"))
    place.write({"app.py": "spoilt"})
    assert [(each["files"], each["unfinished"]) for each in place.listed()] == [(["app.py"], True)]


@pytest.mark.parametrize(
    ("old", "new", "spelling"),
    [
        ("a", "b", "a → b"),
        ("src/a", "src/b", "src/{a → b}"),
        ("a", "src/a", "a → src/a"),
        ("src/a", "src/lib/a", "{src → src/lib}/a"),
        ("x/src/lib/a", "x/src/a", "x/{src/lib → src}/a"),
    ],
)
def test_a_move_shows_only_once_what_its_two_names_share(old, new, spelling):
    assert display._spelling(diff.FileChange(new, [], old)) == spelling


def test_the_diff_of_a_turn_has_all_its_calls_and_none_of_the_persons_edits(refactored):
    refactored.write({"app.py": refactored.read("app.py") + "mine\n"})
    shown = refactored.cli("diff", "--turn").output
    assert "--- a/app.py\n+++ b/app.py\n@@ -6,7 +6,8 @@\n line 6\n" in shown
    assert "-line 9\n+nine\n+and a half\n line 10\n" in shown
    assert "--- a/notes/a.txt\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-first\n\\ No newline at end" in shown
    assert "src/{old → new}/tax.py  moved" in shown and "mine" not in shown
    assert "--- a/app.py" not in refactored.cli("diff").output


def test_the_hunks_of_random_edits_turn_the_old_lines_into_the_new(monkeypatch):
    chance = random.Random(24)
    for _ in range(300):
        monkeypatch.setattr(diff, "MAX_LINE_PAIRS", chance.choice([100, 10_000]))
        old, new = ([f"{chance.randrange(4)}\n" for _ in range(chance.randrange(30))] for _ in range(2))
        result, position = [], 0
        for head, *lines in diff._hunks(old, new, old, new):
            start, length, new_start, new_length = map(int, re.findall(r"\d+", head))
            start -= bool(length)
            assert [line[1:] for line in lines if line[0] != "+"] == old[start : start + length]
            result += old[position:start]
            assert len(result) == new_start - bool(new_length)
            result += [line[1:] for line in lines if line[0] != "-"]
            position = start + length
        assert result + old[position:] == new


def test_a_secret_file_and_its_copies_are_named_but_not_shown(place):
    place.write({".env": "GREETING=first-words\n", "server.key": "key material\n"})
    files = {".env": "GREETING=other-words\n", "copy.txt": "key material\n", ".env.example": "GREETING=\n"}
    place.run("python setup.py", really=files)
    shown = place.cli("diff").output
    assert {".env changed, secret, so not shown", "copy.txt created, secret, so not shown"} < set(rows(shown))
    assert "words" not in shown and "material" not in shown and "+GREETING=\n" in shown


def test_the_diff_hides_what_the_config_calls_secret_even_if_it_is_not_trusted(place):
    gate = '[plugins.permissions]\nsecrets = ["vault"]\ndeny = ["Read(pay.csv)"]\n'
    place.write({"tenterhook.toml": gate, place.config: '[plugins.redact]\npatterns = ["ACME-[0-9]+"]\n'})
    place.run("make", really={"vault/a.txt": "hidden", "pay.csv": "hidden", "app.py": "code ACME-1234"})
    shown = place.cli("diff").output
    assert "hidden" not in shown and "+code [REDACTED:custom]" in shown


def test_the_diff_runs_a_projects_patterns_only_once_it_is_trusted(place):
    place.write({"tenterhook.toml": '[plugins.redact]\npatterns = ["ACME-[0-9]+"]\n'})
    place.run_write("app.py", "code ACME-1234")
    result = place.cli("diff")
    assert rows(result.stdout)[2:] == ["app.py changed, not shown"] and "tenterhook trust" in result.stderr
    set_trusted(str(place.root), True)
    assert "+code [REDACTED:custom]" in place.cli("diff").output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_diff_only_names_files_while_a_config_that_names_secrets_is_broken(place, encoding):
    place.write({"tenterhook.toml": '[plugins.permissions]\nsecrets = ["pay.csv"'.encode(encoding)})
    place.run_write("pay.csv", "hidden")
    result = place.cli("diff")
    assert rows(result.stdout)[2:] == ["pay.csv created, not shown"] and "may name secrets" in result.stderr


@pytest.mark.parametrize(
    "after",
    [
        [BEGIN, *KEY_LINES[:10], KEY_LINES[10].swapcase(), *KEY_LINES[11:], END],
        KEY_LINES,
        [BEGIN, *KEY_LINES[:8], *[f"# note {number}" for number in range(50)], *KEY_LINES[8:]],
    ],
    ids=["a line far from the armour", "the armour removed", "text put in the middle"],
)
def test_no_hunk_shows_a_line_of_a_private_key(place, after):
    place.write({"app.py": "\n".join([BEGIN, *KEY_LINES, END, ""])})
    place.run("make", really={"app.py": "\n".join([*after, ""])})
    shown = place.cli("diff").output
    assert "[REDACTED:" in shown and "miievqibadanbg" not in shown.lower()


def test_a_password_that_moves_into_a_secret_file_is_masked_where_it_was(place):
    place.write({"app.py": 'connect("tr0ub4dor-3")\n'})
    place.run("make", really={"app.py": "connect(password)\n", ".env": "DB_PASSWORD=tr0ub4dor-3\n"})
    assert '-connect("[REDACTED:DB_PASSWORD]")\n' in place.cli("diff").output


def test_a_file_that_is_not_plain_text_gets_one_line(place):
    def work():
        place.write({"a.png": b"\x89PNG\0", "big.txt": "line\n" * 300_000})
        (place.root / "app.py").chmod(0o755)
        (place.root / "empty").mkdir()

    place.run("make", really=work)
    assert rows(place.cli("diff").output)[2:] == [
        "a.png created, binary",
        "app.py changed, mode 644 → 755",
        "big.txt created, too large to compare",
        "empty/ created",
    ]


def test_windows_line_ends_show_only_where_they_are_the_change(place):
    place.write({"kept.txt": b"a\r\nb\r\n", "converted.txt": b"caf\xe9\r\n"})
    place.run("make", really={"kept.txt": b"a\r\nc\r\n", "converted.txt": b"caf\xe9\n"})
    shown = place.cli("diff").output
    assert " a\n-b\n+c\n" in shown and "-caf\\xe9\\r\n+caf\\xe9\n" in shown


def test_no_name_prompt_command_or_content_reaches_the_terminal_as_a_control_code(place):
    odd = "\x1b]0;title\x07[red]\u202e"
    place.prompt(odd)
    place.run(f"make '{odd}'", really={f"{odd}\n.txt": odd})
    for arguments in (["checkpoints"], ["diff", "--turn"], ["undo", "--turn", "--dry-run"]):
        shown = place.cli(*arguments).output
        assert "\\x1b]0;title\\x07[red]\\u202e\\n.txt" in shown and not set("\x1b\x07\u202e") & set(shown)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_long_output_on_a_terminal_is_paged_and_coloured_unless_no_color_is_set(monkeypatch, no_color):
    paged = []
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(click, "echo_via_pager", lambda lines, color: paged.append((len(list(lines)), color)))
    for name, value in {"NO_COLOR": no_color, "TERM": "xterm", "LINES": "24", "LESS": ""}.items():
        monkeypatch.setenv(name, value)
    for length in (23, 100):
        display.show(["line"] * length)
    assert paged == [(100, not no_color)]


def test_a_conflict_changes_nothing_names_the_file_and_says_the_ways_on(refactored):
    refactored.write({"app.py": refactored.read("app.py").replace("nine", "mine")})
    before, refusal = refactored.contents(), refactored.cli("undo", "--turn", "--yes")
    assert refusal.exit_code == 1 and refactored.contents() == before
    assert "conflict app.py has changed since" in rows(refusal.output)
    assert "--force" in refusal.stderr and "-- PATH" in refusal.stderr
    refactored.undo("--turn", "--force")
    assert refactored.read("app.py") == LINES


def test_paths_without_an_id_are_relative_and_choose_the_latest_call_that_changed_them(refactored):
    assert refactored.cli("undo", "--yes", "--", "../app.py", folder="src").exit_code == 0
    assert refactored.read("app.py") == LINES and "notes" not in refactored.contents()
    refactored.undo("--", "notes/deep/")
    assert "notes/deep/b.txt" in refactored.contents() and "notes/a.txt" not in refactored.contents()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dry-run"], "restore"),
        ([], "Add --yes"),
        (["--yes", "--"], "Name at least one path"),
        (["--yes", "--", ""], "Name at least one path"),
        (["--yes", "--", ".."], "is outside"),
        (["--yes", "--", "other.py"], "nothing left to undo in other.py"),
        (["--yes", "9" * 30], "There is no checkpoint"),
    ],
)
def test_an_undo_that_is_not_clearly_meant_changes_nothing(refactored, arguments, message):
    before = refactored.contents()
    assert message in refactored.cli("undo", *arguments).output
    assert refactored.contents() == before


@pytest.mark.parametrize("config", ["not toml [", 'load = ["boom.py"]', 'disable = ["checkpoints"]'])
def test_the_commands_work_whatever_the_config_says_and_run_none_of_the_projects_code(refactored, config):
    refactored.config.write_text(config)
    refactored.write({"tenterhook.toml": config, "boom.py": "open('ran', 'w')"})
    for command in ("checkpoints", "diff"):
        assert "notes/a.txt" in refactored.cli(command).stdout
    refactored.undo()
    assert refactored.read("notes/a.txt") == "first" and "ran" not in refactored.contents()


def test_a_turn_that_went_on_in_a_worktree_is_listed_and_undone_from_where_it_began(repository, tmp_path):
    tree = tmp_path / "tree"
    repository.sh(f"git worktree add -q {tree}")
    repository.prompt()
    repository.run_write("app.py", "here")
    repository.run("make", really=lambda: (tree / "app.py").write_text("there"), cwd=tree)
    assert [each["files"] for each in repository.listed()] == [["app.py"], ["app.py"]]
    assert {"+here", "+there"} < set(rows(repository.cli("diff", "--turn").output))
    repository.undo("--turn")
    assert repository.read("app.py") == (tree / "app.py").read_text() == "code"
    repository.cli("checkpoints", "--forget", "--yes")
    assert not store_files("*/timeline.db")


def test_a_project_without_checkpoints_says_so_and_gets_no_store(place):
    for command, status in (("checkpoints", 0), ("diff", 1), ("undo", 1)):
        result = place.cli(command)
        assert (result.exit_code, result.stdout) == (status, "") and "No checkpoint has" in result.stderr
    assert not store_files("*")


def test_forgetting_deletes_the_records_of_this_projects_undos_and_no_others(refactored):
    log, other = Path(undo_log()), f"{refactored.root}-other"
    refactored.undo()
    part = log.rename(f"{log}.part-000001")
    record_undo("session", other, "call 1", ["a"])
    refactored.undo()
    refactored.cli("checkpoints", "--forget", "--yes")
    assert [json.loads(line)["project_dir"] for line in log.read_text().splitlines()] == [other]
    assert part.read_text() == ""


def test_forgetting_needs_a_yes_and_leaves_nothing_to_undo(refactored):
    assert refactored.cli("checkpoints", "--forget").exit_code == 1 and refactored.listed()
    assert refactored.cli("checkpoints", "--forget", "--yes").exit_code == 0
    assert refactored.listed() == [] and not store_files("*/timeline.db")
