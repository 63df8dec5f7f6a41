"""The commands of a script, and the patterns that find them. Nothing here runs a command."""

import pytest

from tenterhook.shell import DOWNLOAD, UNKNOWN, parse


def words(text, pattern=None, **options):
    return [" ".join([each.program, *each.args]) for each in parse(text, "/p").commands(pattern, **options)]


def only(text):
    return parse(text, "/p").commands()[-1]


@pytest.mark.parametrize(
    ("text", "pattern", "found"),
    [
        ("A=1 env B=2 /usr/bin/git add 'a b' >log | wc", None, ["git add a b", "wc"]),
        ("sudo bash -c 'cd a && git push'", None, ["cd a", "git push"]),
        ("find . -name a -exec cat b ';'", None, ["find . -name a -exec cat b ;", "cat b"]),
        ("echo git push; git -C a push", "git push *", ["git -C a push"]),
        ("sudo ls", "sudo *", ["sudo ls"]),
        ("env git push --force", "* --force", ["git push --force"]),
        (
            "python3 -m pip install a; pip3.12 install b",
            "pip install *",
            ["pip install a", "pip3.12 install b"],
        ),
        ("pip --proxy a install b; pip show install", "pip install *", ["pip --proxy a install b"]),
        ("git --no-pager log push", "git push *", []),
        ("cargo +nightly publish", "cargo publish *", ["cargo +nightly publish"]),
        ("sh -x ./deploy.sh a; cat deploy.sh", "./deploy.sh *", ["sh -x ./deploy.sh a"]),
        ("git commit --no-veri", "git commit --no-verify *", ["git commit --no-veri"]),
        ("GIT push", "git push:*", ["GIT push"]),
        ("rails db:drop; rails dbconsole", "rails db:*", ["rails db:drop"]),
    ],
)
def test_a_script_lists_the_commands_that_match_a_pattern(text, pattern, found):
    assert words(text, pattern) == found


def test_wrappers_can_be_listed_and_configured():
    assert words("nice ls", wrappers=True) == ["nice ls", "ls"]
    assert only("nice ls").wrapper.program == "nice"
    assert only("nice ls").source == "nice ls"
    assert parse("doppler run -- ls", wrappers=["doppler run"]).commands()[0].program == "ls"
    with pytest.raises(TypeError, match="must be a list"):
        parse("ls", wrappers="chronic")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-an", True),
        ("-anm text", True),
        ("-m text --no-verify", True),
        ("--no-verif", True),
        ("--no-verb", False),
        ("--mess -n", False),
        ("-m -n", False),
        ("-am -n", False),
        ("-mnote", False),
        ("-uno", False),
        ("--message --no-verify", False),
        ("-- -n", False),
    ],
)
def test_has_tells_flags_from_values(arguments, expected):
    assert only(f"git commit {arguments}").has("-n", "--no-verify") is expected


def test_a_command_gives_its_operands_values_family_and_inputs():
    command = only("echo a | ssh host kubectl -n prod delete pod web")
    assert (command.operands, command.values("-n", "--namespace")) == (("delete", "pod", "web"), ("prod",))
    assert (command.remote, command.cwd, command.stdin) == (True, None, "a\n")
    assert only("zsh a.sh").family == "sh"
    assert only("rm --help").dry_run
    assert only("psql -c'select 1' <<<$X").inputs == ("-cselect 1", "select 1", UNKNOWN)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("python3 -c 'print(1)'", "print(1)"),
        ("curl -o a.py example.com; python a.py", DOWNLOAD),
        ("$TOOL a", UNKNOWN),
        ("python a.py", None),
    ],
)
def test_a_command_gives_the_code_that_the_script_does_not_account_for(text, code):
    assert only(text).code == code


def test_an_unknown_argument_stays_as_written():
    command = only('B=main; git push "$REMOTE" $B "$(date +%F)"/a')
    assert command.args == ("push", "$REMOTE", "main", "$(date +%F)/a")
    assert not command.understood


@pytest.mark.parametrize(
    ("text", "cwd"),
    [("ls", "/p"), ("cd a; cd b; ls", "/p/a/b"), ("cd a && x; cd ..; ls", "/p"), ("cd $X; ls", None)],
)
def test_cwd_supposes_that_each_cd_worked(text, cwd):
    assert only(text).cwd == cwd


@pytest.mark.parametrize(
    ("text", "exports"),
    [
        ("export A=1 B=$C; run", {"A=1", "B=$C"}),
        ("A=1; B=2; export A; run", {"A=1"}),
        ("declare -x A=1; A=2; bash -c run", {"A=2"}),
        ("if a; then export A=1; else export A=2; fi; run", {"A=1", "A=2"}),
        ("export A=1; unset A; run", set()),
        ("export A=1; A=2 run", set()),
        ("(export A=1); run", set()),
        ("A=1; run; export A", set()),
        ("export A=1; ssh host run", set()),
    ],
)
def test_a_command_lists_what_the_script_has_exported_to_it(text, exports):
    [command] = parse(text, "/p").commands("run")
    assert set(command.exports) == exports
