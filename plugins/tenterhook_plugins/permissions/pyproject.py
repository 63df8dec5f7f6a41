"""Whether a change to a pyproject.toml touches `[tool.tenterhook]`."""

from __future__ import annotations

import os
import re
import tomllib

from tenterhook.shell._values import unresolved

UNREADABLE = "unreadable"


def touches_our_table(path: str, change: tuple[str, ...]) -> bool:
    before = _read(path)
    table = _table(before)
    kind, *texts = change or ("unknown",)
    after = _apply(kind, texts, before)
    if after is not None:
        return _table(after) != table or (table == UNREADABLE and after != before)
    if any(re.search(r"tool\W{1,4}tenterhook", text) for text in texts):
        return True
    if table is None or kind not in ("script", "edit"):
        return table is not None
    # We cannot work out the result, so we look for the table's words, and for lines picked by number.
    words = {"tenterhook", *re.findall(r"[\w-]+", str(table))}
    text = "\n".join(texts)
    by_number = kind == "script" and re.search(r"(?m)(^|;)\s*[\d$][\d$,]*\s*[acdi]", text)
    return bool(by_number or words.intersection(re.findall(r"[\w-]+", text)))


def _apply(kind: str, texts: list[str], text: str) -> str | None:
    if kind in ("replace", "append") and not unresolved(texts[0]):
        return texts[0] if kind == "replace" else text + texts[0]
    if kind != "edit":
        return None
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        if old not in text:
            return None
        text = text.replace(old, new) if old else text + new
    return text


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
