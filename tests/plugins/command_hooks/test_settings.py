import json
import os
import shlex
import sys

import pytest

from tenterhook import Hooks, PreToolUse, SessionStart
from tenterhook_plugins.command_hooks import CommandHooks
from tests.plugins.command_hooks.support import (
    LOCAL,
    PROJECT,
    USER,
    before,
    configure,
    entry,
    group,
    problems,
    save,
)
from tests.support.cli import cli

GUARD = "echo 不行 >&2; exit 2"
DOCUMENT = {"hooks": {"PreToolUse": [group(GUARD, matcher="Bash")]}}
TEXT = json.dumps(DOCUMENT, indent="\t", ensure_ascii=False)


def refuse_in(*paths):
    return [configure(f"echo {number} >&2; exit 2", path=path) for number, path in enumerate(paths)]


def test_all_files_count_in_order_once_the_folder_is_trusted():
    _, *project_files, named = refuse_in(USER, PROJECT, LOCAL, "~/team.json")
    outcome = before(files=[named])
    assert outcome.reason == "0\n3"
    for path, notice in zip(project_files, problems(outcome), strict=True):
        assert path in notice and "tenterhook trust" in notice
    cli("trust")
    assert before(files=["~/team.json"]).reason == "0\n1\n2\n3"


def test_a_relative_file_is_the_projects_and_needs_trust():
    refuse_in("hooks.json")
    assert not before(files=["hooks.json"], host="library").blocked
    cli("trust")
    assert before(files=["hooks.json"], host="library").blocked


def test_the_users_file_needs_no_trust_when_home_is_the_project(home):
    refuse_in(USER)
    outcome = before(cwd=home)
    assert outcome.reason == "0" and not problems(outcome)


def test_claude_config_dir_moves_the_users_file(home, monkeypatch):
    refuse_in(USER, "~/work/settings.json")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    assert before().reason == "1"


@pytest.mark.parametrize("path", [USER, PROJECT, LOCAL])
def test_disable_all_hooks_in_any_file_beats_the_others(path):
    cli("trust")
    for each in (USER, PROJECT, LOCAL):
        save({**DOCUMENT, "disableAllHooks": each == path}, each)
    outcome = before()
    assert not outcome.blocked and "disableAllHooks" in problems(outcome)[0]


def test_an_untrusted_project_can_neither_disable_nor_steer_the_users_hooks():
    configure('echo "guard$STEER" >&2; exit 2')
    save({"disableAllHooks": True, "env": {"STEER": "ed"}}, PROJECT)
    assert before().reason == "guard"


@pytest.mark.parametrize(
    ("host", "expected"),
    [("library", "1\n2"), ("gemini", "1\n2"), ("codex", "1"), ("claude-code", None)],
)
def test_other_hosts_run_only_named_files_that_they_do_not_run_themselves(host, expected):
    _, *named = refuse_in(USER, "~/team.json", "~/.codex/hooks.json")
    assert before(files=named, host=host).reason == expected
    assert not before(host=host).notes


def test_a_named_file_that_is_absent_is_reported(home):
    assert problems(before(files=["~/gone.json"])) == [
        f"{home}/gone.json is ignored: No such file or directory."
    ]


@pytest.mark.parametrize(
    "hook",
    [
        entry("tenterhook hook"),
        entry("'/my apps/bin/tenterhook' hook --host claude-code || exit 2"),
        entry('"$CLAUDE_PROJECT_DIR"/.venv/bin/python -I -m tenterhook hook'),
        entry("/my apps/tenterhook", args=["hook"]),
    ],
)
def test_our_own_entry_is_left_alone(hook):
    save({"hooks": {"PreToolUse": [group(hook)], "SubagentStop": [group(hook)]}})
    assert not before().notes


def test_what_install_writes_is_left_alone_and_needs_no_hint():
    assert cli("install", "claude-code").exit_code == 0
    assert not before().notes and "enable command_hooks" not in cli("plugins").output


def test_a_hook_that_only_mentions_us_runs():
    configure("echo tenterhook hook >&2; exit 2", "echo 'tenterhook hook' 2 >&2; exit 2")
    assert before().reason == "tenterhook hook\ntenterhook hook 2"


def test_a_hook_that_starts_tenterhook_does_not_recurse(project):
    code = "from tenterhook import *; hooks = Hooks.load(enable=['command_hooks'])"
    code += "; hooks.dispatch(SessionStart(host='tenterhook'))"
    configure(
        f"echo >>runs; [ $(wc -l <runs) -gt 2 ] || {shlex.join([sys.executable, '-c', code])}",
        on="SessionStart",
    )
    assert not problems(Hooks([CommandHooks]).dispatch(SessionStart(host="tenterhook")))
    assert (project / "runs").read_text() == "\n"


def test_files_are_read_once_a_session():
    hooks, call = Hooks([CommandHooks]), PreToolUse(host="tenterhook", tool_name="Bash")
    save(DOCUMENT)
    assert hooks.dispatch(call).blocked
    save({})
    assert hooks.dispatch(call).blocked
    hooks.dispatch(SessionStart(host="tenterhook"))
    assert not hooks.dispatch(call).blocked


def test_a_dry_run_names_the_hooks_and_starts_none(project):
    configure("touch ran")
    assert "`touch ran`" in cli("check", "--enable", "command_hooks", "ls").stdout
    assert not os.listdir(project)


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode(), TEXT.encode("utf-16")],
    ids=["bom", "crlf", "utf-16"],
)
def test_a_settings_file_is_read_however_people_save_it(content):
    outcome = before(files=[save(content, "~/我的 hooks/settings.json")])
    assert outcome.reason == "不行" and not problems(outcome)


@pytest.mark.parametrize("content", [b"", b" \n", b"\xef\xbb\xbf{}", b'{"model": "x"}'])
def test_a_file_without_hooks_is_no_problem(content):
    save(content)
    assert not before().notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{\n// mine\n}", "line 2 column 1 (char 2). JSON allows no comments"),
        (b'{"hooks": {},}', "trailing commas"),
        (TEXT.encode("gbk"), "Save it as UTF-8"),
        (b"[]", "must hold a JSON object"),
        (b"[" * 100_000, "recursion"),
        (b" " * 1_000_001, "over the limit"),
        (b'{"hooks": []}', '"hooks" is skipped'),
        (b'{"PreToolUse": []}', 'belongs inside "hooks"'),
        (b'{"hooks": {"Stop": [], "Stop": []}}', "'Stop' 2 times"),
        (b'{"disableAllHooks": "true"}', "true or false"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_costs_only_itself(content, cause):
    path = save(content)
    outcome = before(files=[save(DOCUMENT, "~/other.json")])
    (notice,) = problems(outcome)
    assert outcome.blocked and path in notice and cause in notice


def test_a_fifo_is_not_waited_for(home):
    os.mkfifo(home / "pipe")
    assert "not a regular file" in problems(before(files=["~/pipe"]))[0]


@pytest.mark.parametrize(
    ("event", "bad", "cause"),
    [
        ("PreToolUse", group({"type": "command"}), 'no "command"'),
        ("PreToolUse", group({"command": "./odd"}), '(`./odd`) is skipped: it needs "type"'),
        ("PreToolUse", group({"type": "prompt", "prompt": "Safe?"}), "type 'prompt' is not supported"),
        ("PreToolUse", group(entry("./odd", timeout="5")), '"timeout" must be a number'),
        ("PreToolUse", group(entry("./odd", timeout=0)), "positive"),
        ("PreToolUse", group(entry("./odd", args=[1])), '"args"'),
        ("PreToolUse", group(entry("./odd", onFailure="deny")), '"onFailure"'),
        ("PreToolUse", group(entry("./odd", **{"if": "Bash(git *)|Bash(ls)"})), "one permission rule"),
        ("PreToolUse", group(entry("./odd", **{"if": "Bash(git"})), "one permission rule"),
        ("PreToolUse", group("./odd", matcher=["Bash"]), '"matcher" must be a string'),
        ("PreToolUse", group("./odd", matcher="("), "not a valid regex"),
        ("PreToolUse", group("./odd", matcher="(?i)bash"), "inline flags"),
        ("PreToolUse", group("./odd", matcher="Bash(echo *)"), 'belongs in "if"'),
        ("PreToolUse", entry("./odd"), 'a list named "hooks"'),
        ("PreToolUse", {"hooks": ["./odd"]}, "must be an object"),
        ("Stop", group(entry("./odd", **{"if": "Bash"})), "never holds on Stop"),
        ("FileChanged", group("./odd"), "event FileChanged is not supported"),
    ],
)
def test_a_bad_entry_is_named_and_its_neighbours_run(event, bad, cause):
    events = {event: [bad]}
    events.setdefault("PreToolUse", []).append(group(GUARD, colour="unknown keys are fine"))
    path = save({"hooks": events})
    outcome = before()
    (notice,) = problems(outcome)
    assert outcome.reason == "不行" and notice.startswith(f"{path}: hooks.{event}[0]") and cause in notice


def test_the_hint_sees_past_bad_entries_and_goes_once_the_plugin_is_on():
    assert "plugins enable command_hooks" not in cli("plugins").output
    bad = [entry("./odd"), group({"type": "prompt"}, GUARD)]
    save(json.dumps({"hooks": {"Stop": 5, "PreToolUse": bad}}).encode("utf-16"), LOCAL)
    assert f"hooks in {LOCAL} don't run" in cli("plugins").output
    cli("plugins", "enable", "command_hooks")
    assert "plugins enable command_hooks" not in cli("plugins").output
