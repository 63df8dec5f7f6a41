import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenterhook.shell import parse
from tenterhook.shell._effects import EFFECTS
from tenterhook.shell._invocations import VALUE_OPTIONS
from tests.plugins.permissions.gate import BLOCKING, bash, dispatch, labelled_cases, rule_of

CASES = labelled_cases()
BLOCKED = [command for command, rule in CASES if rule in BLOCKING]
SYNTAX = [
    *"\n\t ;&|()<>{}[]'\"`\\$#!*~=,-/\0\ud800\ufdd3é",
    "$(",
    "${",
    "$((",
    "<<E\n",
    "\nE\n",
    "[[ ",
    " ]]",
    ";;",
]
SYNTAX += ["if ", "then ", "fi", "for ", " in ", "do ", "done", "case ", "esac", "function ", "rm ", "a"]
WORDS = "'' - -- -c -e -i -I -o -t -x -rf -exec -name -printf ! '(' ')' {} ';' . / a: @ $X * run exec cp 777"
WRAPPINGS = [
    lambda script: f"bash -c {shlex.quote(script)}",
    lambda script: f"env A=1 timeout 5 nohup sh -ec {shlex.quote(script)} &",
    lambda script: f"eval {shlex.quote(script)}",
    lambda script: f"echo {shlex.quote(script)} | sh",
    lambda script: f"bash <<'END{len(script)}'\n{script}\nEND{len(script)}",
    lambda script: f'echo "$(\n{script}\n)"',
    lambda script: f"(\n{script}\n) 2>&1 | tail",
    lambda script: f"if a; then b; else\n{script}\nfi",
    lambda script: f"while a; do\n{script}\ndone",
    lambda script: f"f{len(script)}() {{\n{script}\n}}",
    lambda script: f"a | b | c\n{script}",
]
noise = st.lists(st.sampled_from(SYNTAX), max_size=25).map("".join)
any_case = st.sampled_from([command for command, _ in CASES])
json_values = st.recursive(
    st.none() | st.integers() | noise,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("old_string"), inner),
    max_leaves=3,
)


def at_least_blocked(script):
    """Where the syntax is broken, a question is all that is promised."""
    return ("block", "ask") if parse(script).problems else ("block",)


@settings(max_examples=100)
@given(any_case, st.integers(0, 80), noise)
def test_no_script_makes_the_gate_raise(command, cut, inserted):
    assert bash(command[:cut] + inserted + command[cut:]).decision in ("pass", "ask", "block")


@settings(max_examples=100)
@given(
    st.sampled_from(sorted({*VALUE_OPTIONS, *EFFECTS, "find", "cd", "printf", "trap"})),
    st.lists(st.sampled_from(WORDS.split())),
)
def test_no_arguments_of_a_known_program_make_the_gate_raise(program, arguments):
    outcome = bash(" ".join([program, *arguments]), ask=["a *"], allow=["b"], wrappers=["cat"])
    assert outcome.decision in ("pass", "ask", "block")


@given(
    st.sampled_from(["Write", "Edit", "MultiEdit", "Read", "Grep"]),
    st.just("pyproject.toml") | json_values,
    st.dictionaries(
        st.sampled_from(["path", "glob", "content", "edits", "old_string", "new_string"]), json_values
    ),
)
def test_no_file_tool_input_raises(tool, path, arguments):
    assert dispatch(tool, {"file_path": path} | arguments).decision in ("pass", "ask", "block")


@settings(max_examples=100)
@given(st.sampled_from(BLOCKED), any_case | noise)
def test_a_further_line_never_lifts_a_block(command, line):
    script = f"{command}\n{line}"
    assert bash(script).decision in at_least_blocked(script)


@settings(max_examples=100)
@given(st.sampled_from(BLOCKED), st.lists(st.sampled_from(WRAPPINGS), min_size=1, max_size=3))
def test_wrapping_never_lifts_a_block(command, wrappings):
    for wrap in wrappings:
        command = wrap(command)
    assert bash(command).decision in at_least_blocked(command)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("#" * 4_000_001, "characters"),
        ("echo " + "$(" * 5000 + ")" * 5000, "nesting"),
        ("echo " + "${a:-" * 5000 + "}" * 5000, "nesting"),
        ("( " * 5000 + "a" + " )" * 5000, "nesting"),
        ("if a; then " * 500 + "b" + "; fi" * 500, "nesting"),
        ("nice " * 500 + "ls", "nesting"),
        ("find " + "'(' " * 5000, "nesting"),
        ("echo " + "{a,b}" * 40, "expansions"),
        ("a=xx; " + 'a="$a$a"; ' * 60, "once expanded"),
        ("".join(f"v{number}= " for number in range(5200)), "variables"),
    ],
    ids=range(10),
)
def test_past_a_limit_the_call_is_refused(command, limit):
    outcome = bash(command)
    assert (outcome.decision, rule_of(outcome)) == ("block", "limit")
    assert limit in outcome.reason


@pytest.mark.parametrize(
    "command",
    [
        "cat > a <<E\n" + ("word " * 20 + "$name\n") * 10_000 + "E",
        " && ".join(["make a"] * 2000),
        "a | " * 2000 + "b",
        "".join(f"a && v{number}=b\n" for number in range(2000)),
    ],
    ids=["heredoc", "chain", "pipeline", "variables"],
)
def test_a_large_script_is_still_read_to_its_end(command):
    assert rule_of(bash(command + "\ngit push -f")) == "git-remote"


def test_a_variable_is_remembered_among_many():
    others = "".join(f"a && v{number}=b; " for number in range(200))
    assert rule_of(bash(f"D=~; {others} rm -rf $D")) == "wipe"
    assert rule_of(bash(f"D=dist; if a; then D=src; {others} fi; rm -rf $D")) == "delete"
    assert rule_of(bash(f"D=dist; if a; then {others} fi; rm -rf $D")) == "pass"
