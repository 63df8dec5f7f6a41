"""An Agent SDK app and an installed `tenterhook hook` get the same payloads. Each plugin should judge once.

The app comes first, since it can ask its own user. For each payload it leaves a claim on this machine, with
the hookimpls that it has. The installed copy runs the rest. Without a claim for that very payload it runs
everything, so whatever goes wrong here, a plugin judges twice and never not at all.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from tenterhook._engine.registry import Impl
from tenterhook._errors import TenterhookError
from tenterhook._events import Event, SessionEnd, SessionStart
from tenterhook._hooks import Hooks, engine_of, hooks_without
from tenterhook._stores import FileStore
from tenterhook.hosts._client import Client

OWNER = "tenterhook.sdk"
WAIT_SECONDS = 1.0  # for the app's claim, since the client calls both at once
CLAIM_SECONDS = 60.0


def claim(hooks: Hooks, payload: Mapping[str, Any]) -> Hooks:
    """For the app: take on this payload. Returns the hooks that have yet to hear of the session's start."""
    names, started = _names(hooks), []
    if names:
        with suppress(OSError, TenterhookError), _notes(payload) as notes:
            claims = {key: each for key, each in notes.get("claims", {}).items() if _is_fresh(each)}
            claims[Client.fingerprint(payload)] = time.time(), list(names.values())
            notes.update(claims=claims, is_absent=False)
            started = notes.pop("started", [])
    heard = [impl for impl, name in names.items() if name in started]
    return hooks_without(hooks, heard) if heard else hooks


def unclaimed(hooks: Hooks, payload: Mapping[str, Any], event: Event) -> Hooks:
    """For the installed copy: the hooks that it must run for this payload."""
    names = _names(hooks)
    with suppress(OSError, TenterhookError):
        if isinstance(event, SessionStart):  # which the client sends only to us, before anything else
            with _notes(payload) as notes:
                notes.update(started=list(names.values()), is_absent=False)
        elif not isinstance(event, SessionEnd) and (claimed := _wait_for_claim(payload)):
            shared = [impl for impl, name in names.items() if name in claimed]
            return hooks_without(hooks, _needless(hooks, shared, event))
    return hooks


def _needless(hooks: Hooks, shared: list[Impl], event: Event) -> list[Impl]:
    """Neither copy sees the other's rewrites, and no gate may judge something other than what runs."""
    roles = {
        impl: impl.spec.meaning.role
        for impl in engine_of(hooks).registry.impls
        if impl.spec and impl.spec.meaning and impl.spec.meaning.takes(type(event))
        if impl.runs_for(getattr(event, "tool_name", None))
    }
    ours = [role for impl, role in roles.items() if impl not in shared]
    if any(role.rewrites for role in ours):
        return []
    return [impl for impl in shared if impl in roles and not (ours and roles[impl].rewrites)]


def _wait_for_claim(payload: Mapping[str, Any]) -> Collection[str]:
    """An app without our adapter never claims, and is waited for once."""
    key, deadline = Client.fingerprint(payload), time.monotonic() + WAIT_SECONDS
    while True:
        with _notes(payload) as notes:
            if (found := notes.get("claims", {}).get(key)) and _is_fresh(found):
                return set(found[1])
            if notes.get("is_absent") or time.monotonic() > deadline:
                notes["is_absent"] = True
                return ()
        time.sleep(0.005)


def _names(hooks: Hooks) -> dict[Impl, str]:
    """Equal in both copies only for the same hook of the same plugin, with the same settings."""
    engine = engine_of(hooks)
    return {
        impl: Client.fingerprint(impl.plugin, impl.hook, engine.fingerprints[impl.plugin])[:16]
        for impl in engine.registry.impls
        if impl.plugin in engine.fingerprints
    }


def _notes(payload: Mapping[str, Any]) -> AbstractContextManager[dict[str, Any]]:
    """In files, whatever store either copy has: the two share nothing but this machine."""
    return FileStore().open(str(payload.get("session_id")), OWNER)


def _is_fresh(claim: list[Any]) -> bool:
    return bool(abs(time.time() - claim[0]) < CLAIM_SECONDS)
