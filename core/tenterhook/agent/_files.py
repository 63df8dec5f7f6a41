"""The Read, Write and Edit tools. They hold no path policy: that belongs to the hooks."""

import os
import re
import stat
from pathlib import Path

from tenterhook import ToolError, ToolResult
from tenterhook.agent._output import Capture, block_end, block_start
from tenterhook.agent._search import UTF_16_MARKS
from tenterhook.agent._transcript import Json
from tenterhook.files import canonical, write_atomically
from tenterhook.shell._changes import replace_text

MAX_FILE_BYTES = 50_000_000  # bytes
PAGE_LINES = 2000
_BOM = "\ufeff"
_MEDIA = rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-\d|RIFF....WEBP"


def resolve(cwd: str, path: str) -> str:
    return os.path.abspath(os.path.join(cwd, os.path.expanduser(path)))


def read(path: Path, tool_input: Json, max_output: int) -> ToolResult:
    data = _load(path)
    if re.match(_MEDIA, data):
        raise ToolError(f"{path} is an image or a PDF, and only text can be read.")
    text = data.decode(_codec(data)[0], "replace").removeprefix(_BOM)
    first = max(1, int(tool_input.get("offset", 1)))
    total = _count_lines(text)
    start = _skip_lines(text, 0, first - 1)
    if text and start == len(text):
        raise ToolError(f"offset {first} is past the end: {path} has {total} lines.")
    end = _skip_lines(text, start, int(tool_input["limit"])) if "limit" in tool_input else len(text)
    # A key is read whole or not at all, so that a redactor can recognise it.
    start, end = _enclosing_block(text, start)[0], _enclosing_block(text, end)[1]
    capture = Capture(max_output)
    capture.add(text[start:end])
    content = capture.text()
    file = {
        "filePath": str(path),
        "content": content,
        "numLines": _count_lines(text[start:end]),
        "startLine": text.count("\n", 0, start) + 1,
        "totalLines": total,
    }
    return ToolResult(
        {"type": "text", "file": file}, output=content or "(the file is empty)", output_size=capture.size
    )


def first_page(text: str, first: int, tool_input: Json, max_output: int) -> str:
    """Shorten what Read returned, which starts at line `first`, and say how to get the rest."""
    end = _skip_lines(text, 0, int(tool_input.get("limit", PAGE_LINES)))
    if len(text) <= max_output and ("limit" in tool_input or end == len(text)):
        return text
    if page := text[: text.rfind("\n", 0, min(end, max_output)) + 1]:
        offset = max(first + _count_lines(page), int(tool_input.get("offset", 0)) + 1)
        return f"{page}[... truncated. Read on with offset={offset} ...]"
    return (
        f"{text[:max_output]}\n[... truncated: line {first} is too long to show. For more of it use Bash "
        f"(`cut -c`), and for the lines after it Read with offset={first + 1} ...]"
    )


def write(path: Path, tool_input: Json) -> ToolResult:
    existed = path.exists()
    _save(path, written(path, tool_input))
    kind = "update" if existed else "create"
    response = {"type": kind, "filePath": str(path), "content": tool_input["content"]}
    return ToolResult(response, output=f"{kind.title()}d {path}")


def edit(path: Path, tool_input: Json) -> ToolResult:
    _save(path, edited(path, tool_input))
    response = {
        "filePath": str(path),
        "oldString": tool_input["old_string"],
        "newString": tool_input["new_string"],
        "replaceAll": tool_input.get("replace_all", False),
    }
    return ToolResult(response, output=f"Edited {path}")


def current(path: Path) -> str:
    """Return the file's text, in a form that turns back into the same bytes."""
    data = _load(path)
    try:
        return data.decode(*_codec(data))
    except UnicodeDecodeError:
        raise ToolError(f"{path} starts as UTF-16 but ends in half a character.") from None


def written(path: Path, tool_input: Json) -> str:
    """Return what the file would hold after this Write."""
    content: str = tool_input["content"]
    had_bom = path.exists() and _load(path).startswith((_BOM.encode(), *UTF_16_MARKS))
    return _BOM + content.removeprefix(_BOM) if had_bom else content


def edited(path: Path, tool_input: Json) -> str:
    """Return what the file would hold after this Edit."""
    old, new = tool_input["old_string"], tool_input["new_string"]
    try:
        return replace_text(current(path), old, new, bool(tool_input.get("replace_all")))
    except LookupError as error:
        raise ToolError(f"old_string {str(error).format(path)}") from None


def _codec(data: bytes) -> tuple[str, str]:
    """Return the encoding, and the error handler with which any bytes in it come back the same."""
    wide = UTF_16_MARKS.get(data[:2])
    return (wide, "surrogatepass") if wide else ("utf-8", "surrogateescape")


def _load(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is {'a directory' if path.is_dir() else 'not a regular file'}.")
    if status.st_size > MAX_FILE_BYTES:
        raise ToolError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Use Grep, or Bash with head, tail or sed.")
    return path.read_bytes()


def _save(path: Path, text: str) -> None:
    if os.path.islink(canonical(path)):
        raise ToolError(f"{path} is a loop of symbolic links.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(*_codec(_load(path) if path.exists() else b"")))


def _enclosing_block(text: str, position: int) -> tuple[int, int]:
    start, end = block_start(text, position), block_end(text, position)
    return (start, end) if start < position < end else (position, position)


def _count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def _skip_lines(text: str, position: int, count: int) -> int:
    for _ in range(count):
        position = text.find("\n", position) + 1
        if not position:
            return len(text)
    return position
