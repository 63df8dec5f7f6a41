"""The public face of tenterhook.shell. Nothing here runs a command."""

import pytest

from tenterhook.shell import DOWNLOAD, UNKNOWN, Glob, parse
from tenterhook.shell._script import script_of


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
def test_commands(text, pattern, found):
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


def test_the_parts_of_a_command():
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
def test_code(text, code):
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
    ("text", "reads", "writes"),
    [
        ("cat a - < b > c 2>/dev/null", "a b", "c"),
        ("cp a b; mv c d; rm e; touch f; mkdir -m 700 g", "a", "b c d e f g"),
        ("cd s; sed -i .bak s/x/y/ a", "", "a s/a"),
        ("cd s && head -n 5 a | sort -o b", "s/a", "s/b"),
        ("git rm a; git rm --cached b; git -C s mv c d; git restore e; git restore -S f", "", "a e s/c s/d"),
        ("gzip a; gzip -k b; uniq c d; tar xf e -C f; unzip g -d h; sponge i", "a b c d", "a d f h i"),
        ("git checkout HEAD a; git checkout b; git clean -f c; git -C s diff --output=d e", "s/e", "a c s/d"),
        ("sed --in-pl s/a/b/ a; rsync b c -h; rm d -h", "b", "a c d"),
        ("ssh host rm a; scp host:b c; rm $X; rm --help d", "", "c"),
    ],
)
def test_paths(text, reads, writes):
    script = parse(text, "/p")
    assert sorted(script.reads()) == [f"/p/{name}" for name in reads.split()]
    assert sorted(script.writes()) == [f"/p/{name}" for name in writes.split()]


@pytest.mark.parametrize(
    ("text", "glob", "expected"),
    [
        ("tee a/b/x.lock", "*.lock", True),
        ("tee ../x.lock", "*.lock", False),
        ("tee a/x.lock", "/x.lock", False),
        ("tee x.lock", "./x.lock", True),
        ("tee a/db/1.py", "db/**", False),
        ("tee a/db/1.py", "db", True),
        ("tee a/db/1.py", "db/", True),
        ("tee a/db", "db/", False),
        ("tee db/a/b.py", "db/*.py", False),
        ("tee db/b.py", "db/**/*.py", True),
        ("tee db/a/b/c.py", "db/**/*.py", True),
        ("tee .hidden", "*", True),
        ("tee a1", "a[^0-9]", False),
        ("tee '[id].js'", r"\[id].js", True),
        ("tee ~/a", "~/a", True),
        ("tee /etc/a", "//etc/*", True),
        ("rm -r db", "db/migrations/**", True),
        ("mv db old", "db/migrations/**", True),
        ("rm -r .", "db/**", True),
        ("rm -r a/db", "**/db/*.py", True),
        ("rm -r db2", "db/**", False),
        ("rm -r src", "*.lock", False),
        ("rm -r src", "**/db/**", False),
        ("rm db/*", "db/**", True),
        ("cp -r new/db .", "db/**", True),
        ("find . -type f -exec sed -i s/a/b/ {} +", "db/**", True),
    ],
)
def test_globs_are_as_in_gitignore(text, glob, expected):
    assert bool(parse(text, "/p").writes(glob)) is expected


def test_a_glob_on_its_own():
    assert Glob("*.py", "/p").matches("/p/a/b.py")
    assert not Glob("a/*", "/p").matches("/p/a")


def test_wildcards_and_symlinks_are_looked_up(tmp_path):
    (tmp_path / "db").mkdir()
    for name in ("a.lock", "a.txt", ".a", "db/1.py"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("db")

    def writes(text, glob=None):
        return [path.removeprefix(f"{tmp_path}/") for path in parse(text, tmp_path).writes(glob)]

    assert writes("rm *a*") == ["a.lock", "a.txt"]
    assert writes("rm a*", "*.lock") == ["a.lock"]
    assert writes("find . -name '*.py' -delete", "db/**") == ["db/1.py"]
    assert writes("tee link/2.py", "db/**") == ["link/2.py"]
    assert writes("rm link", "db/**") == writes("rm l*", "db/**") == []


def test_a_search_that_is_cut_short_is_not_understood(tmp_path, monkeypatch):
    monkeypatch.setattr("tenterhook.shell._globs.MAX_NAMES_LISTED", 2)
    (tmp_path / "a/b/c/d/e").mkdir(parents=True)
    assert not parse("find . -name x -delete", tmp_path).understood


@pytest.mark.parametrize("text", ["", "make", "echo $X", "cd $X && ls", "rm a*"])
def test_understood(text):
    assert parse(text, "/p").understood


@pytest.mark.parametrize(
    "text",
    [
        "if a",
        "$X a",
        "rm $X",
        "cd $X && rm a",
        "a | sh",
        'eval "$(a)"',
        "a\0",
        "( " * 99,
        "#" * 4_000_001,
        None,
    ],
    ids=range(10),
)
def test_not_understood(text):
    assert parse(text, "/p").understood is False


@pytest.mark.parametrize("call", ["commands", "writes", "reads"])
def test_what_could_never_match_is_an_error(call):
    with pytest.raises(ValueError, match="would never match"):
        getattr(parse("", "/p"), call)("")


@pytest.mark.parametrize(
    ("tool", "arguments", "reads", "writes"),
    [
        ("Bash", {"command": "cp a b"}, ("/p/s/a",), ("/p/s/b",)),
        ("Read", {"file_path": "a"}, ("/p/s/a",), ()),
        ("Grep", {"pattern": "a"}, ("/p/s",), ()),
        ("Edit", {"file_path": "/p/s/a"}, (), ("/p/s/a",)),
        ("NotebookEdit", {"notebook_path": "a"}, (), ("/p/s/a",)),
        ("mcp__a__b", {"command": "rm a"}, (), ()),
    ],
)
def test_tools(tool, arguments, reads, writes):
    script = script_of(tool, arguments, "/p/s", "/p")
    assert (script.reads("s/**"), script.writes("s/**"), script.understood) == (reads, writes, True)
    assert bool(script.commands()) is (tool == "Bash")
    assert script.read_only is (tool in ("Read", "Grep"))


@pytest.mark.parametrize("tool", ["Bash", "Write", "PowerShell"])
def test_a_call_that_cannot_be_read_is_not_understood(tool):
    assert not script_of(tool, {}, "/p", "/p").understood


def test_a_script_gives_globs_that_start_in_its_project():
    glob = parse("", "/p/a", project_dir="/p").glob("db/**")
    assert glob.matches("/p/db/1.py")
    assert not glob.matches("/p/a/db/1.py")
