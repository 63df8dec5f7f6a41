"""Codex's hooks.json."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from tenterhook.hosts.install import Entry, Finding, Installer, Listing, listings

from .checkout import in_main_checkout, project_layers
from .paths import user_folder
from .trust import HOW_TO_TRUST, hook_trust, is_trusted_project, nested, read_toml, state_of

_FILE = ".codex/hooks.json"
_REQUIREMENTS = "/etc/codex/requirements.toml"
_SESSION_END_SECONDS = 3  # the most that Codex grants
_HANDLER_TYPES = ("command", "mcp_tool", "prompt", "agent")


class CodexInstaller(Installer):
    def paths(self, scope: str) -> list[str]:
        if scope == "user":
            return [os.path.abspath(os.path.join(user_folder(), "hooks.json"))]
        here, read = os.path.abspath(_FILE), in_main_checkout(os.path.abspath(_FILE))
        if scope == "shared" or here == read:
            return [here]  # what is committed here reaches the main checkout through git
        is_committed = any("--entry shared" in entry.command for entry in self.entries(here))
        return [read] if is_committed else [read, here]

    def sources(self) -> dict[str, str]:
        read = [in_main_checkout(os.path.join(folder, _FILE)) for folder in project_layers()]
        return {**dict.fromkeys(read, "project"), self.paths("user")[0]: "user"}

    def handler(self, entry: Entry) -> dict[str, Any]:
        if entry.event == "SessionEnd":
            entry = entry._replace(timeout=_SESSION_END_SECONDS)
        return super().handler(entry) | ({"onFailure": "block"} if entry.guards else {})

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        changes = super().write(path, entries)
        # In a worktree, Codex reads the main checkout's file only if there is a .codex folder here too.
        if path not in (os.path.abspath(_FILE), *self.paths("user")) and not os.path.isdir(".codex"):
            changes[os.path.abspath(".codex/.keep")] = ""
        return changes

    def is_pinned(self, path: str, listing: Listing) -> bool:
        return bool(state_of(read_toml(os.path.join(user_folder(), "config.toml")), path, listing))

    def advice(self, scope: str) -> list[str]:
        lines = [f"Codex silently skips new and changed hooks until you trust them: {HOW_TO_TRUST}"]
        if scope != "user":
            lines.append("Codex reads the file only in a project that you have told it to trust.")
        if scope == "shared" and (read := in_main_checkout(os.path.abspath(_FILE))) != os.path.abspath(_FILE):
            lines.append(
                f"In this worktree Codex reads {read}, so the change counts once it is merged there."
            )
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        here = os.path.abspath(_FILE)
        if here not in self.sources() and not entries and self.setting(here, "hooks") and self.entries(here):
            yield Finding(
                "problem",
                f"In a linked worktree Codex reads {in_main_checkout(here)}, and not {here}. "
                "Run `tenterhook install codex --project`, or merge the shared file.",
            )
        if not entries:
            return
        own_config = os.path.join(user_folder(), "config.toml")
        config, requirements = read_toml(own_config), read_toml(_REQUIREMENTS)
        layers = [os.path.join(folder, ".codex/config.toml") for folder in project_layers()]
        for path in (own_config, _REQUIREMENTS, *layers):
            if any(nested(read_toml(path), "features", name) is False for name in ("hooks", "codex_hooks")):
                yield Finding("problem", f"{path} switches all hooks off.")
        if requirements.get("allow_managed_hooks_only") is True:
            yield Finding("problem", f"{_REQUIREMENTS} sets allow_managed_hooks_only, so Codex skips ours.")
        for path in dict.fromkeys(entry.path for entry in entries):
            if flaw := _flaw(path):
                yield Finding("problem", f"Codex drops every hook in {path}: {flaw}.")
            if self.sources()[path] == "project" and not is_trusted_project(config):
                yield Finding("warning", f"Codex skips {path} until you tell it to trust this project.")
            yield from hook_trust(
                [each.listing for each in entries if each.path == path and each.listing], path, config
            )


def _flaw(path: str) -> str | None:
    """Codex reads the file strictly, and one fault anywhere in it costs every hook."""
    with open(path, encoding="utf-8") as file:
        text = file.read()
    if text.startswith("\ufeff"):
        return "it starts with a byte-order mark, which `tenterhook install` removes"
    document = json.loads(text)
    if unknown := sorted(document.keys() - {"hooks", "description"}):
        return f"it does not know the key {unknown[0]!r}"
    if unlisted := [event for event, groups in document["hooks"].items() if not isinstance(groups, list)]:
        return f"hooks.{unlisted[0]} is not a list"
    for listing in listings(document):
        kind, timeout = nested(listing.handler, "type"), nested(listing.handler, "timeout")
        is_whole = kind in _HANDLER_TYPES and (kind != "command" or listing.command is not None)
        if not (is_whole and isinstance(timeout, int | None) and isinstance(listing.matcher, str | None)):
            return f"{listing.place} is malformed"
    return None
