"""What Codex's config.toml says about trust: in a project, and in each hook."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any

from tenterhook import TenterhookError
from tenterhook.files import canonical
from tenterhook.hosts.install import Finding, Listing

from .._project import project_root
from .checkout import in_main_checkout

HOW_TO_TRUST = "start Codex, run /hooks and trust them there."
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")


def hook_trust(ours: Sequence[Listing], path: str, config: dict[str, Any]) -> Iterator[Finding]:
    off, stale, new = [], [], []
    for listing in ours:
        state = state_of(config, path, listing)
        if nested(state, "enabled") is False:
            off.append(listing.event)
        elif not (trusted := nested(state, "trusted_hash")):
            new.append(listing.event)
        elif trusted != _hash(listing):
            stale.append(listing.event)
    if off:
        yield Finding(
            "problem", f"Our hooks for {', '.join(off)} are switched off. Switch them on in /hooks."
        )
    if stale:
        yield Finding(
            "problem",
            f"Our hooks for {', '.join(stale)} have changed since you trusted them, "
            f"so Codex skips them: {HOW_TO_TRUST}",
        )
    if new:
        yield Finding(
            "warning", f"Codex skips the hooks for {', '.join(new)} until you trust them: {HOW_TO_TRUST}"
        )


def state_of(config: dict[str, Any], path: str, listing: Listing) -> Any:
    """What the person has decided about a hook, which Codex knows by its file, event and position."""
    place = ":".join([_label(listing), *map(str, listing.position)])
    names = (path, os.path.join(canonical(os.path.dirname(path)), os.path.basename(path)))
    return next(filter(None, (nested(config, "hooks", "state", f"{name}:{place}") for name in names)), None)


def _label(listing: Listing) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", listing.event).lower()


def _hash(listing: Listing) -> str:
    """What Codex stores as `trusted_hash`: a digest of the handler with its defaults filled in."""
    known = ("type", "command", "timeout", "async", "statusMessage", "onFailure", "additionalContextLimit")
    handler = {"timeout": 600, "async": False} | {
        key: value for key, value in listing.handler.items() if key in known and value is not None
    }
    identity: dict[str, Any] = {"event_name": _label(listing), "hooks": [handler]}
    if listing.matcher and listing.event not in _WITHOUT_MATCHER:
        identity["matcher"] = listing.matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def is_trusted_project(config: dict[str, Any]) -> bool:
    root = project_root()
    folders = (os.getcwd(), root, in_main_checkout(root))
    levels = (nested(config, "projects", folder, "trust_level") for folder in folders)
    return next(filter(None, levels), None) == "trusted"


def read_toml(path: str) -> dict[str, Any]:
    if not os.path.exists(path):
        return {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise TenterhookError(f"{path} cannot be read, so Codex's trust was not checked: {error}") from None


def nested(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
