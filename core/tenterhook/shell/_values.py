"""What is known of a word, or of a command's output, without running anything.

A value is a string. Each stretch that only running could tell is one placeholder character, a Unicode
noncharacter, so it survives slicing, joining and being parsed again as part of a nested script.
"""

from __future__ import annotations

import os

UNKNOWN = "\ufdd0"  # an unresolved variable
OUTPUT = "\ufdd1"  # what some command prints
DOWNLOAD = "\ufdd2"  # text from the network
TEMPORARY = "\ufdd3"  # the name that mktemp picks
ELSEWHERE = "\ufdd4"  # a folder on another machine or in a container
PLACEHOLDERS = UNKNOWN + OUTPUT + DOWNLOAD + TEMPORARY + ELSEWHERE

REMOTE_ROOT = f"/{ELSEWHERE}/root"
REMOTE_HOME = f"/{ELSEWHERE}/home"
REMOTE_START = f"/{ELSEWHERE}/some/folder"  # where a remote command begins
PATH_MAX = 4096


class Value(str):
    glob = False  # it has wildcards that are not quoted
    deep = False  # it stands for a folder and everything below, as an unfiltered `find` does
    piped = False  # as standard input, it came through a pipe and not a heredoc
    content: Value | None = None  # for `<(...)`, what reading this file gives
    found: tuple[Value, ...] = ()  # for the output of `find`, the paths in it
    written: str | None = None  # for a word that cannot be worked out, how it was written, less its quotes


def literal(text: str) -> Value:
    """Text from outside, less what no path can hold (NUL, half a surrogate pair) or only we may write."""
    text = text.replace("\0", "").encode(errors="replace").decode()
    for placeholder in PLACEHOLDERS:
        text = text.replace(placeholder, "?")
    return Value(text)


def pattern(text: str) -> Value:
    value = Value(text)
    value.glob = True
    return value


def unresolved(text: str) -> bool:
    return UNKNOWN in text or OUTPUT in text or DOWNLOAD in text


def absolute(path: str, folder: str) -> str:
    """The normalised path, which is relative only when its start is unresolved."""
    joined = path if unresolved(path[:1]) else os.path.join(folder, path)
    if unresolved(joined) and ".." in joined:
        return UNKNOWN + "/" + os.path.basename(joined)
    return os.path.normpath(joined).replace("//", "/")


def readable(text: str) -> str:
    return str(text) if text.isascii() else text.translate(dict.fromkeys(map(ord, PLACEHOLDERS), "…"))


def marked(text: str) -> str:
    """With only the two placeholders that are public: DOWNLOAD, and UNKNOWN for all the others."""
    return text.replace(OUTPUT, UNKNOWN).replace(TEMPORARY, UNKNOWN).replace(ELSEWHERE, UNKNOWN)
