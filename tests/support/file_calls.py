"""Calls of each host's file tools, for the row of the host table about `event.changes`."""

import json
from pathlib import Path

# For each file: what it holds, the old string, the new one, and whether every match is replaced.
EDITS = {
    "one": ("a\nb\nc\n", "b", "B\n$& \\1", False),
    "unended": ("a\nb", "b", "c\n", False),
    "emptied": ("a\nb\nc\n", "b", "", False),
    "clipped": ("a\nb c\nd\n", " c", "", False),
    "lines": ("a\nb\nc\nd", "b\nc", "", False),
    "crlf": ("\ufeffa\r\nb\r\nc\r\n", "b\nc", "x\ny\nz", False),
    "spaces": ("a\nb\n", "b", "c  \nd", False),
}
EVERY = {"every": ("x = 1\ny\nx = 2\n", "x", "$$z", True)}
INDENTED = {"indented": ("if a:\n    b  \n    c\nd\n", "b\nc", "e\n  f", False)}
QUOTED = {
    "quoted": ("\u2018k\u2019  \nsay \u201chi\u201d \u2013 ok\nz \u2013  \n", 'say "hi"', 'say "ho"', False)
}
# For each file: what it holds, and the lines of its update.
HUNKS = {
    "hunks": (
        "def f():\n    x\n\ndef g():\n    x\n\nend\n",
        "@@\n-def f():\n+def F():\n@@ def g():\n-    x\n+    y",
    ),
    "loose": ("  a  \nb\n\u201cc\u201d\n", '@@\n a\n-b\n+B\n "c"'),
    "padded": ("a  \nb\n\u201cc\u201d\n", '@@\n a\n-b\n+B\n "c"'),
    "outdented": ("if a:\n    b\n    c\n", "@@\n-b\n+B\n+  C\n c"),
    "headed": ("a\nb\n", "@@ a\n+c"),
    "last": ("x\ny\nx", "@@\n-x\n+z\n*** End of File"),
    "appended": ("a\nb\n", "@@\n+c"),
    "blank": ("a\nb\n", "@@\n-b\n+c\n"),
    "crlf": ("a\r\nb\r\nc\r\n", "@@\n a\n-b\n+x\n+y"),
    "from": ("a\nb\n", "*** Move to: to.txt\n@@\n-b\n+c"),
}


def put(name, text):
    path = Path.cwd() / f"{name}.txt"
    path.write_bytes(text.encode())
    return str(path)


def edits(table, call):
    """`call(path, old, new, every)` returns the replies that make one edit."""
    return [reply for name, (text, *edit) in table.items() for reply in call(put(name, text), *edit)]


def patch():
    parts = ["*** Add File: new.txt\n+a\n+\n+b", f"*** Delete File: {put('gone', 'a')}"]
    for name, (text, lines) in HUNKS.items():
        parts.append(f"*** Update File: {put(f'patch-{name}', text)}\n{lines}")
    return "\n".join(["*** Begin Patch", *parts, "*** End Patch", ""])


def call(tool, **given):
    return {"tool": tool, "input": given}


def ours():
    def edit(path, old, new, every):
        given = {"old_string": old, "new_string": new, "replace_all": every}
        return [call("Read", file_path=path), call("Edit", file_path=path, **given)]

    written = put("written", "a\r\n")
    writes = [call("Write", file_path=path, content="b \nc") for path in (written, f"{Path.cwd()}/new.txt")]
    return [*edits(EDITS | EVERY, edit), call("Read", file_path=written), *writes]


def claude_code():
    cell = {
        "cell_type": "code",
        "id": "a",
        "metadata": {},
        "source": ["é"],
        "execution_count": 1,
        "outputs": [],
    }
    path = Path.cwd() / "book.ipynb"
    path.write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))
    edit = call("NotebookEdit", notebook_path=str(path), cell_id="a", new_source="x\né")
    return [*ours(), call("Read", file_path=str(path)), edit]


def codex():
    inline = f"*** Begin Patch\n*** Update File: {put('inline', 'a')}\n@@\n-a\n+b\n*** End Patch"
    shell = call("exec_command", cmd=f"apply_patch <<'EOF'\n{inline}\nEOF")
    return [{"tool": "apply_patch", "input": patch()}, shell]


def gemini():
    def edit(path, old, new, every):
        given = {"old_string": old, "new_string": new, "allow_multiple": every}
        return [call("replace", file_path=path, instruction="Edit it.", **given)]

    writes = [
        call("write_file", file_path=path, content="b\nc") for path in (put("written", "a\r\n"), "new.txt")
    ]
    return [*edits(EDITS | EVERY | INDENTED, edit), *writes]


def copilot():
    def edit(path, old, new, every):
        return [call("edit", path=path, old_str=old, new_str=new)]

    return [*edits(EDITS, edit), call("create", path=f"{Path.cwd()}/new.txt", file_text="b\nc")]


def copilot_patch():
    return [{"tool": "apply_patch", "input": patch()}]


def opencode():
    def edit(path, old, new, every):
        return [call("edit", filePath=path, oldString=old, newString=new, replaceAll=every)]

    writes = [call("write", filePath=path, content="b\nc") for path in (put("written", "a\r\n"), "new.txt")]
    return [*edits(EDITS | EVERY | INDENTED, edit), *writes]


def opencode_patch():
    return [call("apply_patch", patchText=patch())]


def pi():
    def edit(path, old, new, every):
        return [call("edit", path=path, edits=[{"oldText": old, "newText": new}])]

    swap = [{"oldText": "c", "newText": "a"}, {"oldText": "a", "newText": "c"}]
    several = call("edit", path=put("several", "a\nb\nc\n"), edits=swap)
    writes = [call("write", path=path, content="b\nc") for path in (put("written", "a\r\n"), "new.txt")]
    return [*edits(EDITS | QUOTED, edit), several, *writes]


BY_HOST = {
    "tenterhook": ours,
    "claude-code": claude_code,
    "codex": codex,
    "gemini": gemini,
    "copilot": copilot,
    "opencode": opencode,
    "pi": pi,
}
