"""Whether a change to a pyproject.toml touches `[tool.tenterhook]`."""

from __future__ import annotations

import os
import re
import tomllib

from tenterhook.shell import Access

UNREADABLE = "unreadable"


def touches_our_table(path: str, access: Access) -> bool:
    before = _read(path)
    table = _table(before)
    after = access.result(before)
    if after is not None:
        return _table(after) != table or (table == UNREADABLE and after != before)
    if re.search(r"tool\W{1,4}tenterhook", access.text):
        return True
    if table is None or access.action != "edit" or not access.text:
        return table is not None
    # We cannot work out the result, so we look for the table's words, and for lines picked by number.
    words = {"tenterhook", *re.findall(r"[\w-]+", str(table))}
    by_number = access.command and re.search(r"(?m)(^|;)\s*[\d$][\d$,]*\s*[acdi]", access.text)
    return bool(by_number or words.intersection(re.findall(r"[\w-]+", access.text)))


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _table(text: str) -> object:
    if "tenterhook" not in text:
        return None
    try:
        tool = tomllib.loads(text.removeprefix("\ufeff")).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError):
        return UNREADABLE if re.search(r"tool\W{1,4}tenterhook", text) else None
    return tool.get("tenterhook") if isinstance(tool, dict) else None
