"""The grammar. No script is ever run."""

import random

import pytest

from tenterhook.shell._expand import expand_braces
from tenterhook.shell._syntax import LimitError
from tenterhook.shell._trace import trace
from tenterhook.shell._values import readable


def traced(script):
    return trace(script, cwd="/project", home="/home/dev")


def commands(script):
    return [readable(" ".join(call.words)) for call in traced(script).calls]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("", []),
        ("a && b ||\n\n c |& d & e # f", ["a", "b", "c", "d", "e"]),
        ("if a; then b; elif c; then d; else e; fi", ["a", "b", "c", "d", "e"]),
        ("if (a) then { b; } fi", ["a", "b"]),
        ("until a; do b; done", ["a", "b"]),
        ("for x\ndo a; done", ["a"]),
        ("for x in do done; { a $x; }", ["a do", "a done"]),
        ("for ((;;)) do a; done", ["(( …", "a"]),
        ("case $(a) in (b|c) d ;& e) ;; !(f)) g\nesac", ["a", "d", "g"]),
        ("echo $(case a in b) c;; esac)", ["c", "echo …"]),
        ("echo if then fi { }", ["echo if then fi { }"]),
        ("'if' a", ["if a"]),
        ("!(a)", ["a"]),
        ("time -p { a; }", ["a"]),
        ("((a); b)", ["a", "b"]),
        ("[[ a < b && ( c ) ]] && d", ["[[ a b c ]]", "d"]),
        ("function f ()\n( a )", ["a"]),
        ("x=(a # it's\n $(b))", ["b"]),
        ("cat <<A <<'B' | c\n$(d)\nA\n$(e)\nB\nf", ["d", "cat", "c", "f"]),
        ("cat <<\"it's\"\n$(a)\nit's\nb", ["cat", "b"]),
        ("echo $(cat <<E\na\nE)", ["cat", "echo a"]),
        ("exec {log}>file", ["exec"]),
        ("a >!", ["a"]),
    ],
)
def test_every_command_of_a_valid_script_is_found(script, expected):
    assert traced(script).problems == []
    assert commands(script) == expected


@pytest.mark.parametrize(
    ("script", "problem", "expected"),
    [
        ("a\nif b; then c", "a closing fi is missing", ["a", "b", "c"]),
        ("a; fi; b", "'fi' is out of place", ["a", "b"]),
        ("a ) b", "')' is out of place", ["a", "b"]),
        ("a &&", "it ends in the middle of a command", ["a"]),
        ("{ }", "'}' is out of place", []),
        ("(a) b", "'b' is out of place", ["a", "b"]),
        ("a 'b; c", "a closing ' is missing", ["a"]),
        ("a $(b", "a closing ) is missing", ["b", "a …"]),
        ("a >", "nothing follows >", ["a"]),
        ("a <<E", "a heredoc has no body", ["a"]),
        ("a <<E\n$(b)", "a heredoc never ends", ["b", "a"]),
        ("<<<up() { a; }; b", "'(' is out of place", ["a", "b"]),
        ("(=", "a closing ) is missing", ["="]),
    ],
)
def test_a_mistake_is_named_and_the_commands_around_it_are_kept(script, problem, expected):
    assert traced(script).problems[0] == problem
    assert commands(script) == expected


PIECES = [*"\n;&|()<>{}[]'\"`\\$#!*~=,", "$(", "${a:-", "((", "<<E\n", "\nE\n", ";;", "a=(", '"$@"', "$1"]
WORDS = "if then fi for in do done case esac [[ ]] f() f shift eval a"
PIECES += [f" {word} " for word in WORDS.split()]


def test_parsing_random_pieces_of_syntax_raises_nothing():
    chance = random.Random(0)
    scripts = ["".join(chance.choices(PIECES, k=chance.randint(1, 12))) for _ in range(3000)]
    assert {bool(traced(script).problems) for script in scripts} == {True, False}


@pytest.mark.parametrize("opener", ["a=(", "time ! ", "f() { ", '! a | b && >"$(', "case a in b) ", "@("])
def test_deep_nesting_is_past_a_limit(opener):
    with pytest.raises(LimitError, match="nesting"):
        traced(opener * 2000)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*.{js,ts}", ["*.js", "*.ts"]),
        ("{a,b{c,}}{1,2}", ["a1", "a2", "bc1", "bc2", "b1", "b2"]),
        ("{a} {} {b,c", ["{a} {} {b,c"]),
        ("{08..10}", ["08", "09", "10"]),
        ("{e..a..2}", ["e", "c", "a"]),
        ("f{1..5000}", ["f1", "f[0-9]*", "f5000"]),
        ("", [""]),
    ],
)
def test_braces_expand_as_in_a_shell(text, expected):
    assert expand_braces(text) == expected


def test_too_many_braces_are_past_a_limit():
    with pytest.raises(LimitError):
        expand_braces("{a,b}" * 40)
