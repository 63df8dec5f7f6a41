"""What a call reads and writes, and whether it is understood. Nothing here runs a command."""

import pytest

from tenterhook.shell import parse
from tenterhook.shell._script import script_of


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
def test_a_script_lists_the_paths_that_it_reads_and_writes(text, reads, writes):
    script = parse(text, "/p")
    assert sorted(script.reads()) == [f"/p/{name}" for name in reads.split()]
    assert sorted(script.writes()) == [f"/p/{name}" for name in writes.split()]


@pytest.mark.parametrize("text", ["", "make", "echo $X", "cd $X && ls", "rm a*"])
def test_a_script_whose_programs_and_paths_are_known_is_understood(text):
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
def test_a_script_that_is_malformed_too_large_or_partly_unknown_is_not_understood(text):
    assert parse(text, "/p").understood is False


@pytest.mark.parametrize("call", ["commands", "writes", "reads"])
def test_a_pattern_or_glob_that_could_never_match_is_an_error(call):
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
def test_each_tool_reads_and_writes_the_paths_in_its_input(tool, arguments, reads, writes):
    script = script_of(tool, arguments, "/p/s", "/p")
    assert (script.reads("s/**"), script.writes("s/**"), script.understood) == (reads, writes, True)
    assert bool(script.commands()) is (tool == "Bash")
    assert script.read_only is (tool in ("Read", "Grep"))


@pytest.mark.parametrize("tool", ["Bash", "Write", "PowerShell"])
def test_a_call_that_cannot_be_read_is_not_understood(tool):
    assert not script_of(tool, {}, "/p", "/p").understood
