import json
import os
import re
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from rich.cells import cell_len

from tenterhook import Hooks, PermissionRequest, PostToolUse, PostToolUseFailure, PreToolUse, UserPromptSubmit
from tenterhook_plugins.audit import Audit, reading, table
from tests.plugins.audit.support import SAMPLES, enable, json_lines, log_path, records, rows, totals
from tests.support.cli import cli
from tests.support.plugins import bash, plugin, write
from tests.support.secrets import KEY

SAMPLE = (SAMPLES / "log_v1.jsonl").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def enabled(home):
    """In a zone nine hours ahead of UTC."""
    enable(home)
    os.environ["TZ"] = "JST-9"
    time.tzset()
    yield
    del os.environ["TZ"]
    time.tzset()


@pytest.fixture
def sample():
    return write(log_path(), SAMPLE)


def test_a_log_in_the_first_format_opens(sample):
    output = cli("audit").stdout
    assert [re.sub("  +", "|", line.strip()) for line in output.splitlines()] == [
        "2026-03-01|aaaa1111|/home/user/project|tenterhook|3 calls",
        "21:00|pass|Bash|ls|ok 12ms",
        "21:00|pass|Bash|npm ci|failed 96ms",
        "21:00|block|Bash|telnet example.com|# Use ssh.|policy",
        "2026-03-02|bbbb2222|/home/user/project|tenterhook|2 calls, 1 file edited",
        "21:00|allow|Bash|npm publish|# This publishes.|agent agent7, person (policy), ok 768ms",
        "21:00|pass|Write|说明.txt|ok 1.5s, policy objected",
        "21:00|block|Stop|# Run the tests.|policy",
        "",
        "Rule|Plugin|Asked|Blocked|Rewritten|Latest",
        "-|policy|1|3|1|Stop",
        "2 sessions, 5 calls, 1 asked, 3 blocked",
    ]
    assert json_lines(cli("audit", "--json")) == records()


@pytest.mark.parametrize(
    ("options", "listed", "lines"),
    [
        ("--session bb", [5, 7, 9], [5, 6, 7, 8, 9]),
        ("--tool write|Edit", [7], [7, 8]),
        ("--tool Bas", [], []),
        ("--decision block", [4, 7, 9], [4, 8, 9]),
        ("--decision block --decision allow --tool Bash", [4, 5], [4, 5]),
        ("--since 2026-03-02", [5, 7, 9], [5, 6, 7, 8, 9]),
        ("--until 2026-03-01", [0, 2, 4], [0, 1, 2, 3, 4]),
        ("--since 2026-03-01T21:00:01 --until 2026-03-01T12:00:02Z", [2], [1, 2]),
        ("--since 1h", [], []),
        ("--since 5000w --limit 1", [9], list(range(10))),
    ],
)
def test_each_filter_chooses_its_rows_and_records(sample, options, listed, lines):
    seconds = {
        "ls": 0,
        "npm ci": 2,
        "telnet example.com": 4,
        "npm publish": 5,
        "说明.txt": 7,
        "# Run the tests.": 9,
    }
    assert [seconds[row[3]] for row in rows(cli("audit", *options.split()).stdout)] == listed
    assert [
        int(each["time"][17:19]) for each in json_lines(cli("audit", "--json", *options.split()))
    ] == lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since 01/02/2026", "neither an age"),
        ("--until 99999999999d", "neither an age"),
        ("--tool (", "not a valid regex"),
        ("--file absent", "does not exist"),
        ("--json replay", "Put the options after `replay`"),
    ],
)
def test_a_bad_option_is_a_usage_error(options, message):
    refusal = cli("audit", *options.split())
    assert refusal.exit_code == 2 and message in refusal.stderr


def test_totals_cover_the_rows_that_are_not_listed(sample):
    whole, short = (cli("audit", "--limit", limit).stdout for limit in "02")
    assert len(rows(whole)) == 6 and len(rows(short)) == 2 and totals(whole) == totals(short)


def test_an_empty_log_prints_no_records_and_names_its_path():
    empty = cli("audit", "--json")
    assert (empty.exit_code, empty.stdout) == (0, "") and str(log_path()) in empty.stderr


@pytest.mark.parametrize("ids", ["abc", "aab", ["", "", ""]])
def test_a_clients_overlapping_calls_and_questions_make_one_row_each(ids):
    gate = plugin("gate", pre_tool_use=lambda event: event.ask("hm"))
    hooks = Hooks(
        [gate, plugin("bot", permission_request=lambda e: e.allow() if e.tool_input["n"] else None), Audit]
    )
    first, second = ({"tool_name": "T", "tool_input": {"n": n}} for n in range(2))
    Hooks([gate, Audit]).dispatch(PreToolUse(**first, tool_use_id=ids[0]))
    Hooks([Audit]).dispatch(PreToolUse(**second, tool_use_id=ids[1]))
    hooks.dispatch(PermissionRequest(**second))
    hooks.dispatch(PostToolUse(**first, tool_use_id=ids[0]))
    hooks.dispatch(PostToolUseFailure(**second, tool_use_id=ids[1]))
    hooks.dispatch(PostToolUse(**first, tool_use_id=ids[2]))
    assert [[row[1], row[-1]] for row in rows(cli("audit").stdout)] == [
        ["ask", "gate, ok"],
        ["allow", "bot, failed"],
        ["pass", "ok"],
    ]


def test_rows_leave_the_window_in_order(sample, monkeypatch):
    whole = cli("audit").stdout
    monkeypatch.setattr("tenterhook_plugins.audit.rows.WINDOW", 1)
    assert cli("audit").stdout == whole


def test_recorded_text_cannot_control_the_terminal():
    Hooks([Audit]).dispatch(bash("[red]a[/]\x1b[2J\nb\u202e", session_id="\x1b[1m"))
    output = cli("audit").stdout
    assert (output.split()[1], rows(output)[0][3]) == (r"\x1b[1m", r"[red]a[/]\x1b[2J\nb\u202e")
    assert cli("audit", "--json").stdout.rstrip().isprintable()


@pytest.mark.parametrize(
    "damage",
    [
        {"time": "then"},
        {"tool_input": []},
        {"session_id": None},
        {"version": None},
        {"duration_ms": "1"},
        "[]",
        "{",
        "[" * 9999,
    ],
    ids=lambda damage: str(damage)[:20],
)
def test_a_damaged_line_is_skipped_and_named(damage):
    line = damage if isinstance(damage, str) else json.dumps(json.loads(SAMPLE.split("\n")[0]) | damage)
    write(log_path(), f"{line}\n{SAMPLE}")
    shown = cli("audit")
    assert shown.exit_code == 0 and len(rows(shown.stdout)) == 6 and "Skipped line 1 of" in shown.stderr


def test_an_endless_line_is_skipped(monkeypatch):
    monkeypatch.setattr(reading, "MAX_LINE", 1000)
    write(log_path(), f"{'x' * 5000}\n{SAMPLE}")
    shown = cli("audit", "--json")
    assert len(json_lines(shown)) == 10 and shown.stderr.count("has over 1,000 characters") == 1


@pytest.mark.parametrize("command", [["audit"], ["audit", "--json"], ["audit", "replay"]])
def test_a_newer_version_is_named_and_the_rest_is_read(command):
    write(log_path(), f'{{"version": 2}}\n{SAMPLE}')
    shown = cli(*command)
    assert (
        shown.exit_code == 1
        and "newer version were left out (1)" in shown.stderr
        and "telnet" in shown.stdout
    )


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r"), ("utf-8", "\n\n")])
def test_a_log_that_another_editor_saved_reads_the_same(sample, project, encoding, newline):
    (project / "my 日志").write_bytes(SAMPLE.replace("\n", newline).encode(encoding))
    assert cli("audit", "--file", "my 日志").output == cli("audit").output


def test_another_kind_of_file_is_refused(project):
    (project / "log").write_text(SAMPLE, encoding="utf-16")
    refusal = cli("audit", "--file", "log")
    assert refusal.exit_code == 1 and "log is not an audit log in UTF-8" in refusal.stderr


def call(hooks, command, **fields):
    hooks.call_tool(bash(command, **{"session_id": "one", **fields}), lambda _: "", ask=lambda _: False)


def gate(event):
    command = event.tool_input["command"]
    if command.startswith("push"):
        event.ask(f"[remote] `{command}` overwrites history.")
    return "[privilege] runs as root." if command == "sudo" else None


def test_a_prompt_leaves_only_its_masked_first_line_and_heads_its_calls():
    hooks = Hooks([Audit])
    hooks.dispatch(UserPromptSubmit(prompt=f"\n Use {KEY}\x1b[2J\r\nprivate", session_id="one"))
    hooks.dispatch(UserPromptSubmit(prompt="Another", session_id="two"))
    hooks.dispatch(UserPromptSubmit(prompt="A task ended", source="task", session_id="one"))
    call(hooks, "ls")
    lines = cli("audit").stdout.splitlines()
    assert r"> Use [MASKED:github-token]\x1b[2J" in lines[1] and lines[1].endswith("1 call")
    assert " ls " in lines[2] and "> Another" in lines[4] and lines[-1] == "2 sessions, 2 turns, 1 call"
    assert "private" not in log_path().read_text() and "A task" not in log_path().read_text()


def test_a_long_day_keeps_its_turns_and_what_was_stopped_on_one_screen(monkeypatch):
    monkeypatch.setattr(table, "_PIPE_HEIGHT", 24)
    monkeypatch.setattr(table, "_PIPE_WIDTH", 80)
    hooks = Hooks([plugin("gate", pre_tool_use=gate), Audit])
    for turn, command in enumerate(["sudo", "push", "push", "ls"]):
        hooks.dispatch(UserPromptSubmit(prompt=f"Task {turn} {'日' * 80}", session_id="one"))
        for each in (command, command, *(f"cat {number}" for number in range(8))):
            call(hooks, each)
    output = cli("audit").stdout
    assert len(output.splitlines()) <= 22 and max(map(cell_len, output.splitlines())) <= 80
    assert output.count("> Task") == 4 and "(2 times) sudo" in output and "cat" not in output
    assert totals(output)[1:] == [
        ["remote", "gate", "4", "0", "push"],
        ["privilege", "gate", "0", "2", "sudo"],
    ]
    assert "Listed: 6 calls." in output and len(rows(cli("audit", "--limit", "0").stdout)) == 40
    assert rows(cli("audit", "--tool", "bash").stdout)[-1][3] == "cat 7"


def test_a_result_that_could_not_be_replaced_shows_as_leaked():
    leak = json.loads(SAMPLE.split("\n")[1]) | {
        "rewritten_by": ["redact"],
        "replaced": False,
        "leaked": ["DSN"],
    }
    write(log_path(), json.dumps(leak))
    output = cli("audit").stdout
    assert rows(output)[0][-1].startswith("leaked DSN") and totals(output)[0][2] == "Leaked"
    write(log_path(), json.dumps(leak | {"leaked": []}))
    assert rows(cli("audit").stdout)[0][-1] == "ok 12ms, not replaced"


def test_project_takes_this_checkout_from_any_of_its_folders(project, monkeypatch):
    write(project / ".git/HEAD", "")
    for folder in (project, project / "src", f"{project}-other"):
        call(Hooks([Audit]), f"in {os.path.basename(folder)}", cwd=str(folder), project_dir=str(folder))
    monkeypatch.chdir(write(project / "docs/a", "").parent)
    assert [row[3] for row in rows(cli("audit", "--project").stdout)] == [f"in {project.name}", "in src"]
    assert len(json_lines(cli("audit", "--project", "--json"))) == 4


def test_today_and_yesterday_are_local_days():
    midnight = datetime.combine(date.today(), datetime.min.time()).astimezone(UTC)
    times = [(midnight + timedelta(minutes=minutes)).isoformat() for minutes in (-1441, -1440, -1, 0)]
    write(log_path(), "\n".join(json.dumps(json.loads(SAMPLE.split("\n")[0]) | {"time": at}) for at in times))
    for options, expected in (
        ("--since yesterday --until Yesterday", times[1:3]),
        ("--since today", times[3:]),
    ):
        assert [each["time"] for each in json_lines(cli("audit", "--json", *options.split()))] == expected


def test_an_undo_shows_with_its_session_wherever_the_log_is_and_runs_no_plugin(home, project):
    enable(home, config="plugins.audit.path = '~/elsewhere.jsonl'")
    hooks = Hooks.load(enable=["checkpoints"])
    event = PreToolUse(tool_name="Write", tool_input={"file_path": "a.txt", "content": "a"}, session_id="one")
    hooks.call_tool(event, lambda _: str(write(project / "a.txt", "a")))
    hooks.close()
    enable(home, "raise SystemExit")
    assert cli("undo", "--yes").exit_code == 0 and not (project / "a.txt").exists()
    enable(home, config="plugins.audit.path = '~/elsewhere.jsonl'")
    _, decision, text, count = rows(cli("audit").stdout)[-1]
    assert (decision, count) == ("undo", "1 file") and re.fullmatch(r"took back call \d+: a.txt", text)
    assert json_lines(cli("audit", "--json"))[-1]["event"] == "Undo"
    enable(home)
    assert cli("audit").stdout == "No records match.\n"
