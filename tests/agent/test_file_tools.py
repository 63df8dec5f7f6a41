import os

import pytest

from tenterhook.agent import _files
from tenterhook_plugins.redact import Redact
from tests.support.agent import PEM, call, rewrite_output, run, use

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def file(project):
    return project / "a 文件.txt"


def read(file, **more):
    return use(call("Read", file_path=file.name, **more))


def edit(file, old, new, **more):
    return use(call("Edit", file_path=file.name, old_string=old, new_string=new, **more))


def write(file, content):
    return use(call("Write", file_path=str(file), content=content))


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (BOM + b"hi\n", "hi\n"),
        (b"caf\xe9", "caf\ufffd"),
        ("hi".encode("utf-16"), "hi"),
        (b"", "(the file is empty)"),
    ],
)
def test_read_shows_any_file(data, shown, file):
    file.write_bytes(data)
    assert read(file) == shown


def test_only_newlines_end_a_line(file):
    file.write_text("one\x0cstill\u2028one\ntwo\nthree")
    assert read(file, offset=2, limit=1) == "two\n"
    assert "has 3 lines" in read(file, offset=4)


@pytest.mark.parametrize("line", ["{}\n", "{:>100}\n"])
def test_following_the_offsets_reads_a_long_file_exactly(line, file):
    text = "".join(line.format(number) for number in range(2500))
    file.write_text(text)
    pages, offset = [], "1"
    while offset:
        page, _, offset = read(file, offset=int(offset.split()[0])).partition(
            "[... truncated. Read on with offset="
        )
        pages.append(page)
    assert len(pages) > 1
    assert "".join(pages) == text


def test_a_huge_line_is_capped_and_says_how_to_get_more(file):
    file.write_text("x" * 20_000_000)
    chat = run([call("Read", file_path=file.name)])
    assert len(chat.outputs[0]) < 50_200
    assert "cut -c" in chat.outputs[0]
    assert chat.events("PostToolUse")[0].output_size == 20_000_000


def test_a_file_past_the_limit_is_refused(file):
    file.touch()
    os.truncate(file, _files.MAX_FILE_BYTES + 1)
    assert "over 50,000,000 bytes" in read(file)


@pytest.mark.parametrize(("offset", "limit"), [(1, 3), (4, 2), (5, 9), (8, 1)])
def test_a_range_never_splits_a_key(offset, limit, file):
    file.write_text(f"before\n{PEM}\nafter\n")
    output = use(call("Read", file_path=file.name, offset=offset, limit=limit), [rewrite_output])
    assert "*" in output
    assert "Q" not in output


def test_paging_through_keys_skips_no_line(file):
    lines = [line for number in range(30) for line in (PEM, f"after {number}.")]
    file.write_text("\n".join(lines))
    seen, offset = "", "1"
    while offset:
        output = use(call("Read", file_path=file.name, offset=int(offset.split()[0])), max_output=1000)
        page, _, offset = output.partition("Read on with offset=")
        seen += page
    assert [line for line in lines if line not in seen] == []


def test_a_mere_mention_of_a_key_marker_widens_nothing(file):
    file.write_text("one\ntwo\n-----END X\n-----BEGIN X\nfive\n")
    assert (read(file, limit=1), read(file, offset=5)) == ("one\n", "five\n")


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(path, path)])
def test_only_regular_files_are_touched(make, file):
    make(file)
    mode = file.lstat().st_mode
    for output in read(file), write(file, "x"), edit(file, "a", "b"):
        assert output.startswith("ERROR")
    assert file.lstat().st_mode == mode


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\r\nb", "x\ny", b"x\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b", "x\ny", b"a\r\nx\ny\nc\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (BOM + b"a b", "a", "é", BOM + "é b".encode()),
        (b"caf\xe9 a.\x0c", "a.", r"\1", b"caf\xe9 \\1\x0c"),
    ],
)
def test_an_edit_keeps_every_other_byte(before, old, new, after, file):
    file.write_bytes(before)
    assert edit(file, old, new) == f"Edited {file}"
    assert file.read_bytes() == after


@pytest.mark.parametrize(
    ("old", "complaint"),
    [("", "non-empty"), ("b", "more than once"), ("aa", "more than once"), ("z", "not found")],
)
def test_an_edit_that_is_not_one_clear_match_is_refused(old, complaint, file):
    file.write_text("aaa b b")
    assert complaint in edit(file, old, "x")
    assert file.read_text() == "aaa b b"


def test_replace_all(file):
    file.write_text("a b a")
    edit(file, "a", "c", replace_all=True)
    assert file.read_text() == "c b c"


def test_write_makes_folders_and_keeps_a_files_mode_and_bom(project):
    file = project / "new" / "a"
    assert write(file, "one") == f"Created {file}"
    file.write_bytes(BOM + b"one")
    file.chmod(0o750)
    assert write(file, "two") == f"Updated {file}"
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (BOM + b"two", 0o750)


def test_the_tool_has_no_path_policy_of_its_own(file, home):
    file.symlink_to(home / "outside")
    write(file, "through")
    assert (home / "outside").read_text() == "through"


def test_a_surrogate_in_content_harms_neither_the_file_nor_the_history(file):
    file.write_text("kept")
    assert run([call("Write", file_path=file.name, content="\ud800")]).result.finished
    assert file.read_text() == "kept"


@pytest.fixture
def tree(project):
    for name in "R.md", "a/R.md", "a/b/R.md", "a/x.py", ".github/y.py", "node_modules/R.md":
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(f"one\nNeedle in {name}\nthree\n")
    (project / "a/loop").symlink_to(project)
    (project / "binary").write_bytes(b"\0Needle")
    os.mkfifo(project / "fifo")
    return project


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"pattern": "**/R.md"}, "R.md a/R.md a/b/R.md"),
        ({"pattern": "*.{md,py}", "path": "a"}, "a/R.md a/x.py"),
        ({"pattern": "**/*.py"}, ".github/y.py a/x.py"),
        ({"pattern": "node_modules/**"}, "node_modules/R.md"),
        ({"pattern": "*.rs"}, "No files found"),
    ],
)
def test_glob(options, found, tree):
    assert use(call("Glob", **options)).split() == found.split()


def test_glob_takes_absolute_patterns_and_odd_names(tree):
    assert use(call("Glob", pattern=f"{tree}/a/*.py")) == "a/x.py\n"
    try:
        (tree / os.fsdecode(b"caf\xe9.txt")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert use(call("Glob", pattern="*.txt")) == "caf\\udce9.txt\n"


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({}, "R.md\n.github/y.py\na/R.md\na/x.py\na/b/R.md\n"),
        ({"glob": "a/**/*.md", "output_mode": "count"}, "a/R.md:1\na/b/R.md:1\n"),
        ({"path": "R.md", "output_mode": "content", "-B": 1}, "R.md-1-one\nR.md:2:Needle in R.md\n"),
        ({"pattern": "NEEDLE", "-i": True, "head_limit": 1}, "R.md\n"),
        ({"pattern": "NEEDLE"}, "No matches found"),
    ],
)
def test_grep(options, found, tree):
    assert use(call("Grep", **{"pattern": "Ne+dle", **options})) == found


def test_a_search_that_cannot_work_says_why(project):
    (project / "a").write_text("a" * 60)
    assert "not a valid regular expression" in use(call("Grep", pattern="("))
    assert "No such file" in use(call("Glob", pattern="*", path="missing"))
    assert "timed out" in use(call("Grep", pattern="(a+)+b"), command_timeout=0.3)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_utf_16_file_is_text_to_every_tool_and_keeps_its_encoding(project, encoding):
    path = project / "wide.env"
    path.write_bytes("\ufeffDB_PASSWORD=hunter\r\nNAME=café\r\n".encode(encoding))
    assert (
        use(call("Read", file_path="wide.env"), [Redact])
        == "DB_PASSWORD=[REDACTED:password]\r\nNAME=café\r\n"
    )
    assert use(call("Grep", pattern="café", output_mode="content")) == "wide.env:2:NAME=café\n"
    use(call("Edit", file_path="wide.env", old_string="café", new_string="a\nb"))
    assert path.read_bytes() == "\ufeffDB_PASSWORD=hunter\r\nNAME=a\r\nb\r\n".encode(encoding)
    use(call("Write", file_path="wide.env", content="new"))
    assert path.read_bytes() == "\ufeffnew".encode(encoding)


@pytest.mark.parametrize("start", [b"\x89PNG\r\n", b"%PDF-1.7\n"])
def test_media_is_not_read_as_text(project, start):
    (project / "picture").write_bytes(start + b"payload")
    assert use(call("Read", file_path="picture")).endswith("is an image or a PDF, and only text can be read.")


def test_grep_takes_any_amount_of_context(project):
    (project / "two").write_text("a\nb\n")
    turn = call("Grep", pattern="a", output_mode="content", **{"-C": 10**12})
    assert use(turn, command_timeout=10) == "two:1:a\ntwo-2-b\n"


def test_replace_all_takes_the_ending_of_each_line(project):
    (project / "mixed").write_bytes(b"x x\r\nx\nx\r\nx")
    use(call("Edit", file_path="mixed", old_string="x", new_string="1\n2", replace_all=True))
    assert (project / "mixed").read_bytes() == b"1\r\n2 1\r\n2\r\n1\n2\n1\r\n2\r\n1\r\n2"


def test_endless_braces_are_refused():
    assert "too many alternatives" in use(call("Glob", pattern="{a,b}" * 40))
