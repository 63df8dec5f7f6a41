"""Finds the secrets that a call would spread, and masks those that a question about it would show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from urllib.parse import unquote

from tenterhook import PreToolUse
from tenterhook_plugins._masking import find_secrets, mask

from .entries import KEY_OF_TOOL
from .harm.verbs import word_set, words_of
from .rules import RuleFinding
from .secrets import is_secret
from .workspace import Workspace

# The last word in the name of a field that holds a path.
PATH_FIELDS = word_set("path paths file files filename filepath attachment attachments source src uri url")
# A tool logs in with the file in such a field, as `ssh -i` does, and does not show it.
LOGIN_FIELDS = word_set("key identity cert certificate credentials kubeconfig env exclude ignore")
LISTING_TOOLS = word_set("list ls glob tree info stat exists")
MAX_PATH_LENGTH = 4096


class Leaks:
    """Looks for secrets in one call."""

    def __init__(self, event: PreToolUse, workspace: Workspace) -> None:
        self._event = event
        self._workspace = workspace
        self.mask = cache(self._mask)  # a command's findings all quote it

    def _mask(self, text: str) -> str:
        return mask(text, find_secrets(text))

    def masked(self, finding: RuleFinding) -> RuleFinding:
        """Mask a finding's words. This comes before they are shortened, which could cut a secret in two."""
        part, cause, lost, instead = map(
            self.mask, (finding.part, finding.cause, finding.lost, finding.instead)
        )
        return replace(finding, part=part, cause=cause, lost=lost, instead=instead)

    def findings(self) -> Iterator[RuleFinding]:
        if self._event.tool_name not in KEY_OF_TOOL:
            yield from self._in_paths()

    def _in_paths(self) -> Iterator[RuleFinding]:
        """Find the secret files that any other tool is given, since it may show or upload them."""
        event = self._event
        if not LISTING_TOOLS.isdisjoint(words_of(event.tool_name.rpartition("__")[2])):
            return
        is_elsewhere = not {"repo", "bucket"}.isdisjoint(event.tool_input)
        for key, text in dict.fromkeys(_texts(event.tool_input)):
            words = words_of(key)
            if PATH_FIELDS.isdisjoint(words[-1:]) or not LOGIN_FIELDS.isdisjoint(words):
                continue
            path = unquote(text.removeprefix("file://")) if text.startswith("file://") else text
            if (is_elsewhere and key == "path") or len(path) > MAX_PATH_LENGTH or re.search(r"://|\n", path):
                continue
            for access in event.replace(tool_name="Read", tool_input={"file_path": path}).script.accesses:
                if is_secret(access, self._workspace):
                    yield RuleFinding(
                        "secret", event.tool_name, f"is given {access.real}, a secret", access=access
                    )


def _texts(arguments: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Yield each text in a tool's input, at any depth, with the name of its field."""
    pending, seen = list(arguments.items()), set()
    for key, value in pending:  # it grows as we go
        if isinstance(value, str):
            yield str(key), value
        elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += value.items() if isinstance(value, Mapping) else [(key, item) for item in value]
