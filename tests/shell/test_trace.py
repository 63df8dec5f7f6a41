"""What is written out in a script is judged, however it reaches the command. No script is ever run."""

import pytest

from tenterhook.shell._trace import trace
from tests.plugins.permissions.gate import bash, rule_of


@pytest.fixture(autouse=True)
def workspace(home, project, monkeypatch):
    folder = home / "project"
    (folder / "src").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    ("script", "rule"),
    [
        ('for f in .env .env.local; do cat "$f"; done', "secret"),
        ('for f in a b .env*; do [ -f "$f" ] && cat "$f"; done', "secret"),
        ('for d in a ~; do for f in b .netrc; do cat "$d/$f"; done; done', "secret"),
        ('for rc in ~/.{bash,zsh}rc; do echo x >> "$rc"; done', "write"),
        ('for f in *; do rm -rf "$f"; done', "wipe"),
        ('for f in *; do [ "$f" = keep ] || rm -rf "$f"; done', "delete"),
        ('for d in dist build; do rm -rf "$d"; done', "pass"),
        ('for d in dist $MORE; do rm -rf "$d"; done', "delete"),
        ('for f in *.py; do cat "$f"; done', "pass"),
        ('p=dist/a/b; while a; do p=$p/..; rm -rf "$p"; done', "delete"),
        ('files=(a .env); for f in "${files[@]}"; do cat "$f"; done', "secret"),
        ('dirs=(dist); dirs+=(src); rm -rf "${dirs[@]}"', "delete"),
        ('cat "${ENV_FILE:-.env}"', "secret"),
        ('cat "${A:-${B-.env}}"', "secret"),
        ('cat "${1:-.env}"', "secret"),
        ('F=${ENV_FILE:-.env}; cat "$F"', "secret"),
        (': "${F:=.env}"; cat "$F"', "secret"),
        ('echo x >> "${ZDOTDIR:-$HOME}/.zshrc"', "write"),
        ('F=a; cat "${F:-.env}"', "pass"),
        ('rm -rf "${OUT:-dist}"', "delete"),
        ("git push ${FORCE:+--force}", "git-remote"),
        ('F=.env.example; cat "${F%.example}"', "secret"),
        ('cd . && RC=~/.bashrc; echo x > "$RC"', "write"),
        ('if a; then F=.env; else F=b; fi; cat "$F"', "secret"),
        ('case $1 in a) F=b;; *) F=.env;; esac; cat "$F"', "secret"),
        ('a && D=dist; rm -rf "$D"', "delete"),
        ('if a; then D=dist; else D=build; fi; rm -rf "$D"', "pass"),
        ("if a; then D=dist F=src; else D=src F=dist; fi; rm -rf $D/$F", "delete"),
        ('show() { cat "$1"; }; show .env', "secret"),
        ('show() { shift; cat "$@"; }; show a b .env', "secret"),
        ('drop() { shift; rm -rf "$1"; }; drop dist src', "delete"),
        ("sh -c 'cat \"$1\"' sh .env", "secret"),
        ("echo .env | xargs cat", "secret"),
        ('cd "$(git rev-parse --show-toplevel)" && cp x .git/hooks/pre-commit', "write"),
        ('cp x "$(git rev-parse --git-dir)/hooks/pre-commit"', "write"),
        ('cd "$(git rev-parse --show-toplevel)" && rm -rf dist', "pass"),
        ('cd "$(pwd)" && rm -rf *', "wipe"),
        ("rm -rf `pwd -P`", "wipe"),
        ('rm -rf "$(dirname "$PWD")"', "wipe"),
        ('rm -rf "$(cd src && realpath ..)"', "wipe"),
        ('cd src && rm -rf "$OLDPWD"', "wipe"),
        ("noglob rm -rf src", "delete"),
        ("nocorrect noglob cd .. && rm -rf project", "wipe"),
        ("echo x >! ~/.zshrc", "write"),
        ("echo x >>!~/.zshrc", "write"),
        ("echo x &>| ~/.zshrc", "write"),
        ("<<<up() { cd ..; }; cd dist && up && rm -rf *", "delete"),
    ],
)
def test_a_path_is_judged_however_it_reaches_its_command(script, rule):
    assert rule_of(bash(script)) == rule


def test_the_top_level_is_found_from_a_folder_below_it(workspace):
    (workspace / ".git").mkdir()
    (workspace / ".git/HEAD").touch()
    assert rule_of(bash('cd src; cd "$(git rev-parse --show-toplevel)" && rm -rf *')) == "wipe"


def test_loops_past_the_limit_on_their_words_are_still_judged(monkeypatch):
    loops = "for a in {1..60}; do for b in {1..60}; do for c in {1..60}; do BODY; done; done; done"
    assert rule_of(bash(loops.replace("BODY", "echo $a $b $c"))) == "pass"
    monkeypatch.setattr("tenterhook.shell._flow.MAX_LOOP_WORDS", 200)
    assert rule_of(bash(loops.replace("BODY", ":") + "; for d in src; do rm -rf $d; done")) == "delete"


@pytest.mark.parametrize(
    ("script", "folder"),
    [
        ("cd a; cd b; ls", "/project/a/b"),
        ("cd a || cd b; ls", "/project/a"),
        ("cd a && make; ls", "/project/a"),
        ("pushd a; popd; ls", "/project"),
        ("cd a; cd b; cd -; ls", "/project/a"),
        ("cd a; bash -c ls", "/project/a"),
        ("if x; then cd a; fi; ls", "\ufdd0"),
    ],
)
def test_the_expected_folder_assumes_that_each_cd_worked(script, folder):
    assert trace(script, cwd="/project", home="/home/dev").calls[-1].state.expected == folder


def test_a_word_that_cannot_be_worked_out_keeps_its_spelling():
    call = trace('ls "$X"/a "$(dirname "$0")" `b`', cwd="/", home="/").calls[-1]
    assert [word.written for word in call.arguments] == ["$X/a", '$(dirname "$0")', "`b`"]
