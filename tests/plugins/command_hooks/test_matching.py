import pytest

from tenterhook import Hooks, PreToolUse, SessionStart, Stop
from tenterhook_plugins.command_hooks import CommandHooks
from tests.plugins.command_hooks.support import configure, entry, fire, problems


def fires(tool, tool_input):
    outcome = fire(PreToolUse, tool_name=tool, tool_input=tool_input)
    assert not problems(outcome)
    return outcome.blocked


@pytest.mark.parametrize(
    ("matcher", "hits", "misses"),
    [
        ("", "Bash mcp__a__b", ""),
        ("*", "Bash", ""),
        ("Bash", "Bash", "BashOutput MyBash"),
        ("mcp__my-db__find", "mcp__my-db__find", "mcp__my-db__find_all"),
        ("Edit | Write,Read", "Edit Write Read", "MultiEdit"),
        ("as.", "Bash", "Read"),
        ("B*", "Read", ""),
        ("^(?!Read)", "Bash", "Read"),
        ("mcp__(?<server>db)__.*", "mcp__db__find", "mcp__web__find"),
        ("Task", "Agent", "Bash"),
    ],
)
def test_a_matcher_chooses_tools_by_name_or_by_regex(matcher, hits, misses):
    configure("exit 2", matcher=matcher)
    assert [tool for tool in f"{hits} {misses}".split() if fires(tool, {})] == hits.split()


@pytest.mark.parametrize(("matcher", "tool"), [("write|bash", "Bash"), ("mcp__db", "mcp__db__find")])
def test_a_near_miss_is_a_miss_and_is_reported_once(matcher, tool):
    configure("exit 2", matcher=matcher)
    hooks, event = Hooks([CommandHooks]), PreToolUse(host="tenterhook", tool_name=tool)
    first, second = hooks.dispatch(event), hooks.dispatch(event)
    assert not first.blocked and f"does not run for {tool}" in problems(first)[0] and not second.notes


def test_a_matcher_is_the_source_on_session_start_and_ignored_on_stop():
    configure("echo back", on="SessionStart", matcher="resume")
    assert [fire(SessionStart, source=each).context for each in ("resume", "startup")] == [("back",), ()]
    configure("exit 2", on="Stop", matcher="(")
    assert fire(Stop).blocked


GIT = ["git", "git status", "echo a && git push", "FOO=1 git push", "timeout 5 git push", "echo $(git log)"]


@pytest.mark.parametrize(
    ("rule", "hits", "misses"),
    [
        ("Bash(git *)", [*GIT, "$TOOL push", "echo 'unclosed"], ["echo git", "gitk", "echo $(date)"]),
        ("Bash(git:*)", GIT, ["/usr/bin/git push"]),
        ("Bash(git push*)", ["git push", "git  'push' -f", "git $(cat verb)"], ["git status"]),
        ("Bash(./bin/ship *)", ["true; env A=1 ./bin/ship now"], ["ship ./bin/ship"]),
        ("Bash(npm test)", ["npm test"], ["npm test -- x"]),
        ("Bash(cat ~/.ssh/*)", ["true; cat ~/.ssh/config"], ["cat config"]),
        ('Bash(git commit -m "wip")', ['true; git commit -m "wip"'], ["git commit -m done"]),
        ("Bash(ls [a]?)", ["ls [a]?"], ["ls ab"]),
        ("Bash", ["ls"], []),
        ("Write", [], ["ls"]),
    ],
)
def test_an_if_rule_matches_commands(rule, hits, misses):
    configure(entry("exit 2", **{"if": rule}))
    assert [command for command in hits + misses if fires("Bash", {"command": command})] == hits


@pytest.mark.parametrize(
    ("rule", "hits", "misses"),
    [
        ("Write(*.py)", ["a.py", "src/b.py", "../above.py"], ["c.txt", "a.pyc"]),
        ("Write(build/)", ["build/a", "src/build/a"], ["builds/a"]),
        ("Write(!a)", ["!a"], ["a"]),
        ("Write(src/*.py)", ["src/b.py", "docs/../src/b.py"], ["b.py", "src/deep/b.py"]),
        ("Write(/src/**)", ["src/deep/b.py"], ["lib/src/b.py"]),
        ("Write(**/tests/**/*.py)", ["tests/a.py", "x/tests/y/a.py"], ["x/a.py"]),
        ("Write(./.env)", [".env"], ["a.env"]),
        ("Write(~/notes)", ["~/notes/a"], ["notes/a"]),
        ("Write(//etc/*)", ["/etc/a"], ["etc/a"]),
        ("Write(donn\u00e9es/**)", ["donne\u0301es/a"], ["donnees/a"]),
        ("Edit(*.py)", [], ["a.py"]),
    ],
)
def test_an_if_rule_matches_paths(rule, hits, misses):
    configure(entry("exit 2", **{"if": rule}))
    assert [path for path in hits + misses if fires("Write", {"file_path": path})] == hits


@pytest.mark.parametrize("rule", ["mcp__db", "mcp__db__*", "mcp__db__find"])
def test_an_if_rule_matches_mcp_tools(rule):
    configure(entry("exit 2", **{"if": rule}))
    assert fires("mcp__db__find", {}) and not fires("mcp__dbx__find", {})
