import os
import subprocess
from pathlib import Path

import pytest

from tenterhook import PostToolUse, PreToolUse, TenterhookError, hookimpl
from tenterhook.shell import UNKNOWN
from tenterhook.testing import HookTester


@pytest.fixture(autouse=True)
def files(project):
    Path("src").mkdir()
    for name, text in {"a.py": "one\ntwo\none\n", "src/b.py": "b\n", "src/c.txt": "c\n"}.items():
        Path(name).write_text(text)


def changes(tool, glob=None, **tool_input):
    found = PreToolUse(tool_name=tool, tool_input=tool_input).changes(glob)
    assert len({each.path for each in found}) == len(found)
    return {os.path.relpath(each.path): (each.before, each.after, list(each.added)) for each in found}


def on_disk():
    return {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "cat > n.py <<'EOF'\n$x\n\ty\nEOF\necho z >> n.py",
        "X=1; cat <<-EOF | tee n.py -a a.py\n\tx = $X\n\tEOF",
        "echo 1 | tee n; echo 2 >> n; echo 3 | tee -a n",
        "printf '%s\\n' a b > a.py; : > src/b.py; touch n src/c.txt",
        "cp a.py n && echo x >> n && mv n m && rm a.py",
        "mv a.py t; mv src/b.py a.py; mv t src/b.py",
        "mkdir d && cp a.py d && cp src/* d/",
        "cp -r src copy; mv src moved; echo x >> moved/b.py",
        "mkdir -p d/e && echo x > d/e/f && mv d g && rm -r src",
        "rm -f src/*.py absent; cd src && { echo a; echo b; } > n",
        "ln -s a.py link 2>/dev/null; rm link; sh -c 'echo x > n'; chmod +x a.py",
    ],
)
def test_a_script_s_changes_are_what_bash_does(command):
    before, found = on_disk(), changes("Bash", command=command)
    subprocess.run(["bash", "-c", command], check=True, capture_output=True)
    after = on_disk()
    changed = [path for path in before | after if before.get(path) != after.get(path)]
    assert {path: each[:2] for path, each in found.items()} == {
        path: (before.get(path), after.get(path)) for path in changed
    }


@pytest.mark.parametrize(
    ("command", "added"),
    [
        ("if x; then echo a > a.py; else echo b > a.py; fi", ["a", "b"]),
        ("if x; then echo a; else echo b; fi | tee a.py", ["a", "b"]),
        ("grep -q a a.py || echo a >> a.py", ["a"]),
        ("while x; do echo a >> a.py; done", ["a"]),
        ("{ echo a >&2; echo b; } > a.py", ["a", "b"]),
        ("printf '%03d' 1 > a.py", ["1"]),
        ("cat > a.py <<EOF\na\nb $(date)\nEOF", ["a", f"b {UNKNOWN}"]),
        ("make > a.py", []),
        ("cp -n src/b.py a.py", ["b"]),
        ("sed -i 's/one/a\\nb/g' a.py", ["a", "b"]),
        ("sed -i '1i a' a.py", ["a"]),
    ],
)
def test_what_only_running_can_tell_is_none_and_still_has_its_known_lines(command, added):
    assert changes("Bash", command=command) == {"a.py": ("one\ntwo\none\n", None, added)}


@pytest.mark.parametrize(
    ("tool", "given", "after", "added"),
    [
        ("Write", {"content": "two\nnew\ntwo"}, "two\nnew\ntwo", ["new", "two"]),
        ("Write", {"content": "", "deletes": True}, None, []),
        ("Edit", {"old_string": "w", "new_string": "o"}, "one\ntoo\none\n", ["too"]),
        ("Edit", {"old_string": "one", "new_string": "1", "replace_all": True}, "1\ntwo\n1\n", ["1", "1"]),
        ("Edit", {"old_string": "one", "new_string": "1"}, None, ["1"]),
        ("Edit", {"old_string": "absent\nx", "new_string": "new\nx"}, None, ["new"]),
        ("Edit", {"old_string": 1, "new_string": None}, None, []),
        (
            "MultiEdit",
            {
                "edits": [
                    {"old_string": "two", "new_string": "2"},
                    {"old_string": "2\none", "new_string": "3"},
                ]
            },
            "one\n3\n",
            ["3"],
        ),
        ("NotebookEdit", {"new_source": "x\ny"}, None, ["x", "y"]),
    ],
)
def test_a_file_tool_s_change(tool, given, after, added):
    assert changes(tool, file_path="a.py", **given) == {"a.py": ("one\ntwo\none\n", after, added)}


@pytest.mark.parametrize(("old", "after"), [("", "new"), ("old", None)])
def test_an_edit_of_an_empty_file(old, after):
    Path("a.py").write_text("")
    assert changes("Edit", file_path="a.py", old_string=old, new_string="new") == {
        "a.py": ("", after, ["new"])
    }


def test_a_byte_order_mark_and_crlf_change_no_line():
    Path("a.py").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    found = changes("Edit", file_path="a.py", old_string="one\ntwo", new_string="one\n2")
    assert found == {"a.py": ("one\r\ntwo", "one\r\n2", ["2"])}


def test_a_glob_picks_files_also_inside_a_folder():
    assert changes("Bash", "*.py", command="rm -r src; echo > n.txt") == {"src/b.py": ("b\n", None, [])}
    assert changes("Read", file_path="a.py") == changes("Bash", command="cat a.py > /dev/null") == {}


@pytest.mark.parametrize("name", ["fifo", "device", "huge", "binary", "loop"])
def test_a_file_that_is_no_text_is_not_read(name):
    os.mkfifo("fifo")
    os.symlink("/dev/urandom", "device")
    os.symlink("loop", "loop")
    Path("binary").write_bytes(b"\x89PNG\0")
    with open("huge", "wb") as file:
        file.truncate(2**33)
    assert changes("Bash", command=f"echo x >> {name}") == {name: (None, None, ["x"])}
    assert changes("Bash", command=f"cp {name} n") == {"n": (None, None, [])}


def test_a_folder_of_very_many_files_stands_for_them(monkeypatch):
    monkeypatch.setattr("tenterhook.shell._changes.MAX_FOLDER_FILES", 1)
    assert changes("Bash", command="rm -r src") == {"src": (None, None, [])}


def test_after_a_call_it_is_an_error():
    with pytest.raises(TenterhookError, match="only before a call"):
        PostToolUse(tool_name="Bash", tool_input={"command": "rm a.py"}).changes()


def test_the_tester_writes_and_edits_without_touching_the_file():
    @hookimpl
    def pre_tool_use(event):
        return next((f"No {each.after!r}." for each in event.changes("*.py") if "bad" in each.added), None)

    tester = HookTester(pre_tool_use)
    (tester.project / "a.py").write_text("good\n")
    assert tester.write("a.py", "bad", expect="block").reason == "No 'bad'."
    assert tester.edit("a.py", "goo", "ba", expect="block").reason == "No 'bad\\n'."
    tester.write("a.txt", "bad", expect="pass")
    assert (tester.project / "a.py").read_text() == "good\n"
