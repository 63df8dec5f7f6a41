import json
import os
import time

import pytest

from tenterhook import Hooks, PermissionRequest, PostToolUse, PostToolUseFailure, PreToolUse
from tenterhook_plugins.audit import Audit, reading
from tests.plugins.audit.support import SAMPLES, enable, json_lines, log_path, records, table
from tests.support.cli import cli
from tests.support.plugins import bash, plugin, write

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
    assert ["|".join(row) for row in table(output)] == [
        "2026-03-01 21:00:00|aaaa1111|Bash|pass|default|ok 12ms|ls",
        "2026-03-01 21:00:02|aaaa1111|Bash|pass|default|failed 96ms|npm ci",
        "2026-03-01 21:00:04|aaaa1111|Bash|block|policy|-|telnet example.com|# Use ssh.",
        "2026-03-02 21:00:05|bbbb2222/agent7|Bash|allow|person (policy)|ok 768ms|npm publish"
        "|# This publishes.",
        "2026-03-02 21:00:07|bbbb2222|Write|pass|default|ok 1.5s, policy objected|说明.txt",
        "2026-03-02 21:00:09|bbbb2222|Stop|block|policy|-|# Run the tests.",
    ]
    assert output.endswith(
        "Plugin   Pass  Allow  Block  Rewrite\n"
        "default  3     0      0      0\n"  # nobody objected
        "policy   0     1      3      1\n"
    )
    assert json_lines(cli("audit", "--json")) == records()


@pytest.mark.parametrize(
    ("options", "rows", "lines"),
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
def test_each_filter_chooses_its_rows_and_records(sample, options, rows, lines):
    assert [int(row[0][-2:]) for row in table(cli("audit", *options.split()).stdout)] == rows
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
    assert len(table(whole)) == 6 and "the last 2 of 6 rows" in short and table(whole, 1) == table(short, 2)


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
    assert [row[3:6] for row in table(cli("audit").stdout)] == [
        ["ask", "gate", "ok"],
        ["allow", "bot", "failed"],
        ["pass", "default", "ok"],
    ]


def test_rows_leave_the_window_in_order(sample, monkeypatch):
    whole = cli("audit").stdout
    monkeypatch.setattr(reading, "WINDOW", 1)
    assert cli("audit").stdout == whole


def test_recorded_text_cannot_control_the_terminal():
    Hooks([Audit]).dispatch(bash("[red]a[/]\x1b[2J\nb\u202e", session_id="\x1b[1m"))
    ((_, session, *_, call),) = table(cli("audit").stdout)
    assert (session, call) == (r"\x1b[1m", r"[red]a[/]\x1b[2J\nb\u202e")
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
    assert shown.exit_code == 0 and len(table(shown.stdout)) == 6 and "Skipped line 1 of" in shown.stderr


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
