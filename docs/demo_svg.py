"""Regenerate demo.svg from a real run of `tenterhook demo` in a terminal, answering no."""

import io
import os
import re
import sys
import tempfile
from pathlib import Path

import pexpect
from rich.console import Console
from rich.text import Text

WIDTH = 100
ERASE_LINE = "\x1b[2K"


def record() -> str:
    with tempfile.TemporaryDirectory() as home:
        demo = pexpect.spawn(
            sys.executable,
            ["-m", "tenterhook", "demo"],
            cwd=home,
            env={"PATH": os.environ["PATH"], "HOME": home, "TERM": "xterm-256color", "LANG": "C.UTF-8"},
            dimensions=(50, WIDTH),
            encoding="utf-8",
        )
        demo.logfile_read = output = io.StringIO()
        demo.expect_exact("Allow? [y/N]")
        demo.sendline("n")
        demo.expect(pexpect.EOF)
        demo.close()
    if demo.exitstatus:
        sys.exit(f"The demo failed:\n{output.getvalue()}")
    return output.getvalue()


def without_spinner(output: str) -> str:
    """Apply the only cursor moves that the demo makes: up one line, and erase the line."""
    output = re.sub(r"[^\n]*\n[^\n]*\x1b\[1A", "", output.replace("\r", ""))
    return "\n".join(line.rpartition(ERASE_LINE)[2] for line in output.split("\n"))


def main() -> None:
    console = Console(record=True, width=WIDTH, file=io.StringIO())
    console.print(Text("$ tenterhook demo", "bold"))
    console.print(Text.from_ansi(without_spinner(record()).rstrip()))
    svg = console.export_svg(title="tenterhook", unique_id="demo")
    # Rich's template fetches a web font. Without it, the viewer's monospace font is used.
    Path(__file__).with_name("demo.svg").write_text(
        re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL), "utf-8"
    )


if __name__ == "__main__":
    main()
