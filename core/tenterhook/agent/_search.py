"""The Glob and Grep tools' worker: `python _search.py glob|files|grep`, with the input as JSON on stdin.

It runs as a child process, so that a runaway pattern or a vast tree meets the same time limit as a
command. It imports only the standard library, to start quickly, so its caller expands braces and
passes the results as `globs`. A Grep takes two runs: `files` lists what it would search, and `grep` gets
those that no plugin hides.
"""

import itertools
import json
import os
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

SKIPPED = (".git", ".hg", ".svn", ".venv", "__pycache__", "node_modules")
UTF_16_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


def glob(options: dict[str, Any]) -> Iterator[str]:
    root = Path(options.get("path", "."))
    found: set[Path] = set()
    for pattern in map(os.path.expanduser, options["globs"]):
        base = Path("/") if pattern.startswith("/") else root
        unnamed = {name for name in SKIPPED if name not in pattern}
        for path in base.glob(re.sub(r"\*\*$", "**/*", pattern.lstrip("/"))):
            if unnamed.isdisjoint(path.relative_to(base).parts[:-1]) and os.path.isfile(path):
                found.add(path)
    return map(_display, sorted(found))


def files(options: dict[str, Any]) -> Iterator[str]:
    """Write the list to the file `listing`, as the output is cut short."""
    found = _files(Path(options["path"]), options["globs"])
    Path(options["listing"]).write_text(json.dumps(list(map(str, found))), encoding="ascii")
    return iter(())


def grep(options: dict[str, Any]) -> Iterator[str]:
    pattern = re.compile(options["pattern"], re.IGNORECASE if options.get("-i") else 0)
    mode = options.get("output_mode", "files_with_matches")
    for path in map(Path, options["files"]):
        hits = [number for number, line in _lines(path) if pattern.search(line)]
        if not hits:
            continue
        name = _display(path)
        if mode != "content":
            yield f"{name}:{len(hits)}" if mode == "count" else name
            continue
        before, after = (int(options.get(side, options.get("-C", 0))) for side in ("-B", "-A"))
        matching = set(hits)
        for number, line in _lines(path):
            if bisect_left(hits, number - after) < bisect_right(hits, number + before):  # a hit is in reach
                fields = [name, str(number), line] if options.get("-n", True) else [name, line]
                yield (":" if number in matching else "-").join(fields)


def _files(root: Path, globs: list[str]) -> Iterator[Path]:
    if root.is_file():
        yield root
    patterns = [form for each in globs for form in (each, each.replace("**/", ""))]
    pending = [root]
    while pending:  # a level at a time, since os.walk recurses on Python 3.11
        folder = pending.pop()
        _, subfolders, names = next(os.walk(folder), ("", [], []))
        below = (folder / name for name in sorted(subfolders, reverse=True) if name not in SKIPPED)
        pending += itertools.filterfalse(os.path.islink, below)
        for name in sorted(names):
            path = Path(folder, name)
            forms = (name, str(path.relative_to(root)))
            matches = any(fnmatchcase(form, pattern) for form in forms for pattern in patterns)
            # A link may lead out of the folder that the hooks were told about.
            if matches and not os.path.islink(path) and os.path.isfile(path):
                yield path


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
            if os.pread(file.fileno(), 2, 0) in UTF_16_MARKS:
                file.reconfigure(encoding="utf-16", errors="replace")
            if "\0" not in file.read(8192):
                file.seek(0)
                yield from enumerate((line.rstrip("\r\n") for line in file), 1)
    except OSError as error:
        print(f"[skipped {_display(path)}: {error.strerror}]")


def _display(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def main(tool: str) -> None:
    options = json.load(sys.stdin)
    try:
        os.stat(options.get("path", "."))
        lines = {"glob": glob, "files": files, "grep": grep}[tool](options)
        for line in itertools.islice(lines, int(options.get("head_limit", 0)) or None):
            sys.stdout.buffer.write(line.encode(errors="backslashreplace") + b"\n")
    except re.error as error:
        sys.exit(f"The pattern is not a valid regular expression: {error}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
