"""The same command hooks and scripted calls, given to a real Claude Code and to our agent.

Every difference that these tests expect is listed in docs/builtins.md.
"""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import BIN, ClaudeCode
from tests.plugins.command_hooks.support import decides, entry, group, prints, rewrites, save, specific
from tests.support.agent import bash, call

SCRIPTS = Path(__file__).parents[2] / "plugins/command_hooks/scripts"

DENY = decides("deny")
STOP = {"continue": False}


@pytest.fixture
def both(home, project):
    """Runs each agent on an empty project, and gives what `look` then finds: Claude Code's first."""
    client = ClaudeCode(home, project)
    client.environment["GIT_DIR"] = str(home / "absent")  # a git command that gets through finds nothing

    def in_ours(calls, approve):
        mode = "default" if approve else "strict"
        with ScriptedModel(calls).serve() as url:
            client.environment |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": url}
            plugins = ["--enable", "command_hooks", "--disable", "permissions"]
            done = client.tenterhook("run", *plugins, "--permission-mode", mode, "go")
        assert "running " in done.stderr and "failed in rewrite_output" not in done.stderr, done.stderr

    def in_claude_code(calls, approve):
        assert client.run(calls, approve=approve).requests

    def both(events, calls, look=calls_run, approve=True):
        recorder = group(f"cat >>{home}/ran")
        after = {name: [*events.get(name, ()), recorder] for name in ("PostToolUse", "PostToolUseFailure")}
        save({"hooks": events | after})
        found = []
        for agent in (in_claude_code, in_ours):
            for path in project.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            (home / "ran").write_text("")
            agent(calls, approve)
            found.append(look(home, project))
        return found

    return both


def calls_run(home, project):
    """The input of each call that ran, as the hooks after it were told."""
    return [json.loads(line)["tool_input"] for line in (home / "ran").read_text().splitlines()]


def files_made(home, project):
    made = {path.name for path in project.iterdir()}
    assert made == {each["command"].removeprefix("touch ") for each in calls_run(home, project)}
    return made


def play(both, cases, on="PreToolUse", **options):
    """Each case is a call, `touch NAME`, that only its own hooks see. Gives the files each agent made."""
    hooks = [
        {**(entry(hook) if isinstance(hook, str) else hook), "if": f"Bash(touch {name})"}
        for name, own in cases.items()
        for hook in own
    ]
    calls = [bash(f"touch {name}", description="a test") for name in cases]
    return both({on: [group(*hooks)]}, calls, files_made, **options)


def strict(command, **more):
    return entry(command, onFailure="block", **more)


def test_exit_statuses_and_output_are_read_as_in_claude_code(both):
    runs = {
        "silent": ["true"],
        "empty": ["echo {}"],
        "text": ["echo hello"],
        "exit-1": ["echo oops >&2; exit 1"],
        "exit-127": ["./absent.sh"],
        "signal": ["kill -9 $$"],
        "timeout": [entry(f"{DENY}; sleep 30", timeout=1)],
        "malformed": ["echo '{oops'"],
        "two-objects": [f"{DENY}; {DENY}"],
        "text-before": [f"echo hello; {DENY}"],
        "text-after": [f"{DENY}; echo bye"],
        "no-event-name": [prints({"hookSpecificOutput": {"permissionDecision": "deny"}})],
        "wrong-event-name": [prints(specific("PostToolUse", permissionDecision="deny"))],
        "capitals": [decides("DENY")],
        "null-input": [decides("deny", updatedInput=None)],
        "null-message": [prints(specific(permissionDecision="deny"), {"systemMessage": None})],
        "top-level": [prints({"permissionDecision": "deny"})],
        "async": [entry("echo no >&2; exit 2", **{"async": True})],
        "strict-fine": [strict("echo hello; true")],
    }
    blocks = {
        "exit-2": ["echo no >&2; exit 2"],
        "exit-2-silent": ["exit 2"],
        "exit-2-malformed": ["echo '{oops'; exit 2"],
        "python-missing": ["python3 absent.py"],
        "unknown-keys": [prints(specific(permissionDecision="deny", extra=1), {"extra": None})],
        "pretty": [f"echo {shlex.quote(json.dumps(specific(permissionDecision='deny'), indent=2))}"],
        "deny-exit-1": [f"{DENY}; exit 1"],
        "deny-exit-2": [f"{DENY}; exit 2"],
        "allow-exit-2": [f"{decides('allow', additionalContext='note')}; exit 2"],
        "strict-exit-1": [strict("exit 1")],
        "strict-exit-127": [strict("./absent.sh")],
        "strict-timeout": [strict("sleep 30", timeout=1)],
        "strict-malformed": [strict("echo '{oops}'")],
        "strict-capitals": [strict(decides("DENY"))],
        "exec-form": [entry("sh", args=["-c", 'test "$0" = "$PWD" && exit 2', "${CLAUDE_PROJECT_DIR}"])],
    }
    assert play(both, runs | blocks) == [set(runs)] * 2


def test_decisions_count_as_in_claude_code(both):
    cases = {
        "deny": [DENY],
        "ask": [decides("ask")],
        "block": [prints({"decision": "block", "reason": "no"})],
        "block-and-allow": [prints({"decision": "block"}, specific(permissionDecision="allow"))],
        "top-level-deny": [prints({"decision": "deny"})],
        "context": [prints(specific(additionalContext="note"), {"systemMessage": "hello"})],
        "rewrite": [rewrites("touch rewritten")],
        "bad-rewrite": [prints(specific(updatedInput={"command": 5}))],
        "deny-beats-allow": [DENY, decides("allow")],
        "ask-beats-allow": [decides("ask"), decides("allow")],
        "deny-beats-rewrite": [DENY, rewrites("touch never")],
        "unseen": [rewrites("touch hidden"), "grep -q 'touch hidden' && exit 2; exit 0"],
        "later-and-slower": [rewrites("touch first"), f"sleep 1; {rewrites('touch second')}"],
    }
    assert play(both, cases) == [{"top-level-deny", "context", "rewritten", "hidden", "second"}] * 2


def test_allows_where_every_call_is_a_question(both):
    cases = {
        "pass": ["true"],
        "allow": [decides("allow")],
        "approve": [prints({"decision": "approve"})],
        "rewrite-alone": [rewrites("touch never")],
        "rewrite-and-allow": [decides("allow", updatedInput={"command": "touch rewritten"})],
    }
    assert play(both, cases, approve=False) == [{"allow", "approve", "rewritten"}] * 2


def test_permission_requests_are_answered_as_in_claude_code(both):
    def answers(**decision):
        return [prints(specific("PermissionRequest", decision=decision))]

    cases = {
        "silent": ["true"],
        "allow": answers(behavior="allow"),
        "deny": answers(behavior="deny", message="no"),
        "rewrite": answers(behavior="allow", updatedInput={"command": "touch rewritten"}),
        "interrupt": answers(behavior="deny", interrupt=True),
        "too-late": answers(behavior="allow"),
    }
    assert play(both, cases, "PermissionRequest", approve=False) == [{"allow", "rewritten"}, {"allow"}]


@pytest.mark.parametrize(
    ("on", "hook", "made"),
    [
        ("PreToolUse", prints(STOP), {"first"}),
        ("PreToolUse", prints(STOP, specific(permissionDecision="deny")), set()),
        ("PreToolUse", decides("defer"), set()),
        ("PostToolUse", prints(STOP), {"first"}),
    ],
    ids=["stop", "stop-and-deny", "defer", "stop-after"],
)
def test_a_hook_ends_the_turn_as_in_claude_code(both, on, hook, made):
    assert play(both, {"first": [hook], "second": []}, on) == [made] * 2


def test_a_rewrite_replaces_the_whole_input(both):
    events = {"PreToolUse": [group(rewrites("echo new"))]}
    assert (
        both(events, [bash("echo old", description="gone", timeout=5000)]) == [[{"command": "echo new"}]] * 2
    )


def test_command_hooks_differ_from_claude_codes_where_documented(both):
    cases = {
        "race": [f"sleep 1; {rewrites('touch slower')}", rewrites("touch later")],
        "strict-text": [strict(f"echo hello; {DENY}")],
        "strict-cut-off": [strict("echo '{oops'")],
        "unknown-key": [prints(specific(updatedInput={"command": "touch unknown-key", "colour": "red"}))],
    }
    assert play(both, cases) == [{"slower", "strict-text", "strict-cut-off", "unknown-key"}, {"later"}]


def test_an_allow_does_not_cover_another_hooks_rewrite(both):
    cases = {"seen": [decides("allow"), rewrites("touch unseen")]}
    assert play(both, cases, approve=False) == [{"unseen"}, set()]


def fired(both, groups, calls):
    """Which of the named groups saw which call. One more hook keeps every call from running."""

    def look(home, project):
        return {
            (names[int(path.name)], *list(json.loads(line)["tool_input"].values())[:1])
            for path in project.glob("[0-9]*")
            for line in path.read_text().splitlines()
        }

    names = list(groups)
    recorders = [make(f"cat >>{number}") for number, make in enumerate(groups.values())]
    return both({"PreToolUse": [*recorders, group("exit 2")]}, calls, look)


def test_matchers_choose_calls_as_in_claude_code(both, project):
    matchers = ["", "*", "Bash", "bash", "Bas", "ash", "Write|Bash", "Write, Edit", " Bash ", "as.", "B*"]
    matchers += ["^(?!Bash)", "(", "(?i)bash", "Bash(echo *)", "Task", "(?<tool>Write)$"]
    groups = {each: lambda command, each=each: group(command, matcher=each) for each in matchers}
    theirs, ours = fired(both, groups, [bash("echo hi"), call("Write", file_path="a", content="")])
    assert theirs == ours and ("as.", "echo hi") in ours and ("Bas", "echo hi") not in ours


def test_an_if_rule_chooses_calls_as_in_claude_code(both, project):
    rules = ["Bash", "Bash(git *)", "Bash(git:*)", "Bash(git push*)", "Bash(git status)", "Bash(git"]
    rules += ["Bash(git *)|Bash(echo *)", "Write(*.py)", "Edit(*.py)", "Write(src/**)", "Write(/src/*.py)"]
    commands = ["git", "git status", "echo a && git push", "FOO=1 git push", "timeout 5 git push"]
    commands += ["echo $(git log)", "echo git", "/usr/bin/git push", 'bash -c "git push"']
    writes = [call("Write", file_path=path, content="") for path in ("a.py", "src/b.py", "c.txt")]
    groups = {each: lambda command, each=each: group(entry(command, **{"if": each})) for each in rules}
    theirs, ours = fired(both, groups, [*map(bash, commands), *writes])
    assert ("Write(*.py)", f"{project}/src/b.py") in theirs
    # We skip two rules in one, with a notice. Claude Code runs the hook for a command that it cannot read.
    assert theirs - ours == {("Bash(git *)|Bash(echo *)", "echo $(git log)")}
    assert ours - theirs == {(rule, 'bash -c "git push"') for rule in rules[1:4]}


def test_a_repeated_command_runs_once(both):
    events = {"PreToolUse": [group("echo >>runs"), group("echo >>runs", matcher="Bash")]}
    assert both(events, [bash("true")], lambda home, project: (project / "runs").read_text()) == ["\n"] * 2


def test_the_recipes_work_as_in_claude_code(both):
    hooks = [str(SCRIPTS / f"{name}.sh") for name in ("block_destructive", "npm_ci")]
    calls = [bash("rm -rf build"), bash("echo npm install"), bash("echo fine")]
    expected = [{"command": "echo npm ci"}, {"command": "echo fine"}]
    assert both({"PreToolUse": [group(*hooks, matcher="Bash")]}, calls) == [expected] * 2


def test_cc_safety_net_works_as_in_claude_code(both):
    safe = ["echo hello", "git status", "echo 'git reset --hard'"]
    unsafe = [
        "git reset --hard",
        "git push --force",
        "true && git clean -fd",
        "sh -c 'git stash clear'",
        "cat .env",
    ]
    events = {"PreToolUse": [group(f"{shlex.quote(str(BIN / 'cc-safety-net'))} hook --coding-cli")]}
    assert both(events, [*map(bash, unsafe + safe)]) == [[{"command": each} for each in safe]] * 2
