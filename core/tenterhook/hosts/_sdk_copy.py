"""Has each plugin judge once, where an Agent SDK app and the hook command get the same payloads.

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

_OWNER = "tenterhook.sdk"
WAIT_SECONDS = 1.0  # for the app's claim, since the client calls both at once
CLAIM_SECONDS = 60.0


def claim(hooks: Hooks, payload: Mapping[str, Any]) -> Hooks:
    """Claim a payload for the app. Return the hooks that have yet to hear of the session's start."""
    names, started = _names(hooks), []
    if names:
        with suppress(OSError, TenterhookError), _open_claims(payload) as notes:
            claims = {key: each for key, each in notes.get("claims", {}).items() if _is_fresh(each)}
            claims[Client.fingerprint(payload)] = time.time(), list(names.values())
            notes.update(claims=claims, is_absent=False)
            started = notes.pop("started", [])
    heard = [impl for impl, name in names.items() if name in started]
    return hooks_without(hooks, heard) if heard else hooks


def unclaimed(hooks: Hooks, payload: Mapping[str, Any], event: Event) -> Hooks:
    """Return the hooks that the installed copy must run for this payload."""
    names = _names(hooks)
    with suppress(OSError, TenterhookError):
        if isinstance(event, SessionStart):  # which the client sends only to us, before anything else
            with _open_claims(payload) as notes:
                notes.update(started=list(names.values()), is_absent=False)
        elif not isinstance(event, SessionEnd) and (claimed := _wait_for_claim(payload)):
            shared = [impl for impl, name in names.items() if name in claimed]
            return hooks_without(hooks, _left_to_the_app(hooks, shared, event))
    return hooks


def _left_to_the_app(hooks: Hooks, shared: list[Impl], event: Event) -> list[Impl]:
    """List the shared hookimpls that can be left to the app.

    Neither copy sees the other's rewrites, and no gate may judge something other than what runs.
    """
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
    """Return the names that the app claims. One without our adapter claims none, and is waited for once."""
    key, deadline = Client.fingerprint(payload), time.monotonic() + WAIT_SECONDS
    while True:
        with _open_claims(payload) as notes:
            if (found := notes.get("claims", {}).get(key)) and _is_fresh(found):
                return set(found[1])
            if notes.get("is_absent") or time.monotonic() > deadline:
                notes["is_absent"] = True
                return ()
        time.sleep(0.005)


def _names(hooks: Hooks) -> dict[Impl, str]:
    """Name each hookimpl, so that both copies agree only on the same hook, plugin and settings."""
    engine = engine_of(hooks)
    return {
        impl: Client.fingerprint(impl.plugin, impl.hook, engine.fingerprints[impl.plugin])[:16]
        for impl in engine.registry.impls
        if impl.plugin in engine.fingerprints
    }


def _open_claims(payload: Mapping[str, Any]) -> AbstractContextManager[dict[str, Any]]:
    """Open the session's claims. They are in files, since the two copies share nothing but this machine."""
    return FileStore().open(str(payload.get("session_id")), _OWNER)


def _is_fresh(claim: list[Any]) -> bool:
    return bool(abs(time.time() - claim[0]) < CLAIM_SECONDS)
