"""Follows a page as its reader would: saves its files, and runs its `console` blocks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


def saved_as(code):
    """The file that a block names in its first line, if it does."""
    named = re.match(r"# (\S+\.(?:py|toml))\n", code)
    return Path(named[1]).expanduser() if named else None


def steps(block):
    """Each command of a `console` block, with the output that the page shows."""
    before, *parts = re.split(r"(?m)^\$ (.*)\n", block)
    assert not before, "A console block begins with a command."
    return list(zip(parts[::2], parts[1::2], strict=True))


def unpadded(text):
    """The lines, less the padding of columns, whose width depends on what a wildcard stands for."""
    return [re.sub(" +", " ", line.rstrip()) + "\n" for line in text.splitlines()]


def matches(shown, printed):
    """`...` is any lines where it stands alone, and otherwise any text within its line."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "...\n" else ".*".join(map(re.escape, re.split(r" ?\.{3} ?", line)))
        for line in unpadded(shown)
    )
    return bool(re.fullmatch(pattern, "".join(unpadded(printed))))


def programs():
    """A PATH of only what the pages need, so that `doctor` starts no client of the developer's."""
    folder = Path.home() / "bin"
    if not folder.exists():
        folder.mkdir()
        (folder / "tenterhook").symlink_to(Path(sys.executable).with_name("tenterhook"))
        for name in ("bash", "git"):
            (folder / name).symlink_to(shutil.which(name))
    return str(folder)


def run(command, shown):
    """Run one command in the test's home and project, which the manual calls /home/dev and its project."""
    done = subprocess.run(
        ["bash", "-c", command],
        env={**os.environ, "PATH": programs()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    printed = done.stdout.replace(os.getcwd(), "/home/dev/project").replace(str(Path.home()), "/home/dev")
    assert matches(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
    assert (done.returncode != 0) == shown.startswith("Error:"), f"{command} exited with {done.returncode}"


def follow(blocks):
    for language, code in blocks:
        if language == "console":
            for command, shown in steps(code):
                run(command, shown)
        elif path := saved_as(code):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
