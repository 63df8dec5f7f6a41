"""Commands behind wrappers: known ones, those that config names, those that a rewrite adds, and guesses."""

import asyncio
import shlex

import pytest

from tenterhook import Hooks, PostToolUse, PreToolUse, TenterhookError, hookimpl
from tenterhook.shell import _script, parse
from tenterhook_plugins.checkpoints import Checkpoints
from tenterhook_plugins.permissions import Permissions
from tests.plugins.permissions.gate import bash, rule_of

PUSH = "git push --force origin main"


@hookimpl(specname="pre_tool_use")
def no_pushes(event):
    return "No pushes." if event.commands("git push *") else None


@hookimpl(specname="pre_tool_use")
async def no_pushes_async(event):
    return "No pushes." if any(each.args[:1] == ("push",) for each in event.commands()) else None


@hookimpl(specname="pre_tool_use")
def no_customers(event):
    return "No customers." if event.reads("customers/**") else None


def rewriting(change):
    @hookimpl
    def rewrite_input(event):
        return {"command": change(event.tool_input["command"])}

    return rewrite_input


def call(command):
    return PreToolUse(tool_name="Bash", tool_input={"command": command}, session_id="s")


def judged(command, *plugins):
    outcome = Hooks(plugins).dispatch(call(command))
    assert not outcome.errors
    return outcome


@pytest.mark.parametrize(
    "wrapper",
    [
        "rtk",
        "rtk -v --ultra-compact",
        "rtk proxy",
        "rtk err",
        "rtk test",
        "rtk summary",
        "rtk run",
        "strace -f -o /dev/null",
        "op run --env-file x --",
        "micromamba run -n dev",
        "taskset -c 0",
        "xvfb-run -a",
    ],
)
def test_a_known_wrapper_hides_nothing_from_the_gate_deny_or_a_plugin(wrapper):
    command = f"{wrapper} {PUSH}"
    assert rule_of(bash(command)) == "git-remote"
    assert bash(command, deny=["git push *"]).decision == "block"
    assert judged(command, no_pushes).decision == "block"


@pytest.mark.parametrize(
    "command", ["rtk run -c 'ls; sudo ls'", "rtk proxy 'sudo ls'", "rtk err 'ls && sudo ls'"]
)
def test_a_script_that_rtk_is_given_is_read(command):
    assert bash(command).decision == "block"


@pytest.mark.parametrize(
    "reader", ["read", "read -l minimal -m 5", "smart", "json", "log", "grep KEY", "diff a"]
)
def test_the_files_that_rtk_prints_are_reads(reader):
    assert rule_of(bash(f"rtk {reader} .env")) == "secret"
    assert judged(f"rtk {reader} customers/a", no_customers).decision == "block"


@pytest.mark.parametrize("command", ["rtk gain --history", f"rtk rewrite {PUSH}", "rtk git status", "rtk"])
def test_harmless_uses_of_rtk_pass(command):
    assert bash(command, deny=["git push *"]).decision == "pass"


@pytest.mark.parametrize(
    "change",
    [
        "squeeze {}".format,
        "squeeze help --level 3 {} --quiet".format,
        "yarn {}".format,
        "python squeeze.py {}".format,
        "docker run --rm image {}".format,
        "squeeze <<'END'\n{}\nEND".format,
        lambda command: f"squeeze --script {shlex.quote(command)}",
        lambda command: f"squeeze --script={shlex.quote('true; ' + command)}",
    ],
)
def test_a_rewrite_that_wraps_a_command_hides_it_from_no_gate(change):
    assert judged(PUSH, rewriting(change), no_pushes).decision == "block"
    assert judged("acme launch", rewriting(change), Permissions(deny=["acme launch *"])).decision == "block"
    assert judged("rm -rf ~", rewriting(change), Permissions()).decision == "block"
    assert judged("git status", rewriting(change), Permissions()).decision == "pass"


def test_a_rewrite_of_each_command_in_a_list_hides_none():
    wrap = rewriting(lambda command: command.replace("git", "squeeze git"))
    assert judged(f"squeeze --version && git add . && {PUSH}", wrap, no_pushes).decision == "block"


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        ("pip install x", "uv add x"),
        ("pip install x", "uv pip install x"),
        ("rm src/app.py", "trash src/app.py"),
        ("rm src/app.py", "git rm --cached src/app.py"),
        ("rm -rf ~", "echo 'not run: rm -rf ~'"),
        (PUSH, "git push origin main"),
        (PUSH, "squeeze git push origin main"),
    ],
)
def test_a_rewrite_that_mends_a_call_is_judged_by_the_mended_call(bad, good):
    gate = Permissions(deny=["pip install *", "rm *"])
    assert judged(bad, gate).decision != "pass"
    assert judged(bad, rewriting(lambda _: good), gate).decision == "pass"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        (f"foo {PUSH}", "git-remote"),
        (f"foo exec --profile dev {PUSH}", "git-remote"),
        (f"foo --runtime node -- {PUSH}", "git-remote"),
        (f"foo {'-e A=1 ' * 20}-- {PUSH}", "git-remote"),
        (f"foo -c '{PUSH}'", "git-remote"),
        (f"bash with-env.sh {PUSH}", "git-remote"),
        ("foo --flag -- rm -rf ~", "wipe"),
        ("foo sudo ls", "privilege"),
        ("foo cat .env", "secret"),
        ("foo sh -c 'echo x > /dev/sda'", "disk"),
    ],
)
def test_a_harmful_command_after_an_unknown_program_asks(command, rule):
    outcome = bash(command)
    assert (outcome.decision, rule_of(outcome)) == ("ask", rule)
    assert "may run its arguments" in outcome.reason


@pytest.mark.parametrize("denied", ["git fetch origin", "acme launch now"])
def test_a_guess_that_matches_deny_asks(denied):
    deny = ["git fetch *", "acme launch *"]
    assert bash(f"foo run {denied}", deny=deny).decision == "ask"
    assert bash(f"foo run {denied}; {denied}", deny=deny).decision == "block"


@pytest.mark.parametrize(
    "command",
    [
        "man rm",
        "which git",
        "echo rm -rf /",
        f"echo {PUSH}",
        "brew install rm",
        "mytool help git push",
        "mytool install git curl",
        f"mytool --message '{PUSH}'",
        "mytool --with git",
        "foo git status",
    ],
)
def test_a_command_that_is_only_mentioned_or_harmless_raises_no_alarm(command):
    assert bash(command, deny=["git push *", "rm *", "curl *"]).decision == "pass"


@pytest.mark.parametrize("plugin", [no_pushes, no_pushes_async])
@pytest.mark.parametrize(
    ("command", "decision"), [(f"foo {PUSH}", "ask"), (f"foo {PUSH}; git push", "block")]
)
def test_a_plugin_s_block_is_a_question_if_it_rests_on_a_guess_alone(plugin, command, decision):
    hooks = Hooks([plugin])
    for outcome in (hooks.dispatch(call(command)), asyncio.run(hooks.adispatch(call(command)))):
        assert (outcome.decision, outcome.reason) == (decision, "No pushes.")


def test_later_gates_still_judge_a_call_after_a_block_that_rests_on_a_guess():
    assert judged("foo cat customers/a", no_customers).decision == "ask"
    assert judged("foo cat customers/a; git push", no_customers, no_pushes).decision == "block"


def test_an_unknown_program_stays_in_the_list_beside_the_guess():
    script = parse("foo cat a")
    assert [(each.program, each.guessed) for each in script.commands()] == [("foo", False), ("cat", True)]
    assert not any(each.read_only for each in script.commands())
    assert [each.program for each in script.without_guesses().commands()] == ["foo"]
    assert script.reads()
    assert not script.without_guesses().reads()


def test_without_guesses_the_unknown_program_is_what_runs_before_the_next_command():
    script = parse("foo git switch a && git commit").without_guesses()
    foo, commit = script.commands()
    assert script.previous(commit) == ((foo, "ok"),)


def test_a_guess_is_not_vouched_for_as_read_only():
    assert bash("foo git status", approve_read_only=True).decision == "pass"


def test_a_guess_does_not_pass_on_the_promise_of_an_undo():
    assert judged("unlink src/app.py", Permissions(), Checkpoints()).decision == "pass"
    assert judged("foo unlink src/app.py", Permissions(), Checkpoints()).decision == "ask"


def test_the_wrappers_setting_holds_for_every_plugin_before_and_after_a_call(workspace):
    written = []

    @hookimpl
    def post_tool_use(event):
        written.extend(event.writes())

    hooks = Hooks([no_pushes, post_tool_use, Permissions(wrappers=["vault-run"])])
    assert hooks.dispatch(call("vault-run git push")).decision == "block"
    hooks.dispatch(PostToolUse(tool_name="Bash", tool_input={"command": "vault-run touch a"}))
    assert written == [str(workspace / "a")]


def test_a_call_with_a_configured_wrapper_is_parsed_once(monkeypatch):
    parsed, trace = [], _script.trace
    monkeypatch.setattr(_script, "trace", lambda text, **rest: parsed.append(text) or trace(text, **rest))
    judged("vault-run git status", Permissions(wrappers=["vault-run"]), no_pushes)
    assert parsed == ["vault-run git status"]


def test_a_plugin_whose_wrappers_are_not_a_list_is_refused():
    class Plugin:
        tenterhook_wrappers = "vault-run"

        @hookimpl
        def pre_tool_use(self): ...

    with pytest.raises(TenterhookError, match="tenterhook_wrappers must be a list"):
        Hooks([Plugin])
