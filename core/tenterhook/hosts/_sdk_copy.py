"""Has each plugin judge once, where an Agent SDK app and the hook command get the same payloads.

The app comes first, since it can ask its own user. For each payload it leaves a claim on this machine, with
the hookimpls that it has. The installed copy runs the rest. Without a claim for that very payload it runs
everything, so whatever goes wrong here, a plugin judges twice and never not at all.
The app then adds its verdict, so that the installed copy's observers, such as `audit`, see what was decided.
"""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from tenterhook._engine.registry import Impl
from tenterhook._errors import TenterhookError
from tenterhook._events import Event, SessionEnd, SessionStart
from tenterhook._hooks import Hooks, engine_of, hooks_without
from tenterhook._outcome import Outcome
from tenterhook._stores import FileStore
from tenterhook.hosts._client import Client

_OWNER = "tenterhook.sdk"
WAIT_SECONDS = 1.0  # for the app's claim, since the client calls both at once
VERDICT_SECONDS = 5.0
CLAIM_SECONDS = 60.0
_STRICTNESS = ("pass", "allow", "ask", "block")


def claim(hooks: Hooks, payload: Mapping[str, Any], outcome: Outcome | None = None) -> Hooks:
    """Claim a payload for the app. Return the hooks that have yet to hear of the session's start.

    Call it again with the `outcome`, for the installed copy's observers.
    """
    names, started = _names(hooks), []
    kind, value = "claim", list[Any](names.values())
    if outcome is not None:
        kind, value = "verdict", [outcome.decision, outcome.plugin, outcome.reason]
    if names:
        with suppress(OSError, TenterhookError), _open_claims(payload) as notes:
            claims = {key: each for key, each in notes.get("claims", {}).items() if _is_fresh(each)}
            claims.pop(_key("verdict", payload), None)  # a stop's payload may come twice
            claims[_key(kind, payload)] = time.time(), value
            notes.update(claims=claims, overdue=[each for each in notes.get("overdue", []) if each != kind])
            started = notes.pop("started", [])
    heard = [impl for impl, name in names.items() if name in started]
    return hooks_without(hooks, heard) if heard else hooks


def unclaimed(hooks: Hooks, payload: Mapping[str, Any], event: Event) -> Hooks:
    """Return the hooks that the installed copy must run for this payload."""
    if event.metadata.get("mod"):  # our mod sent it, and not to the app
        return hooks
    names = _names(hooks)
    with suppress(OSError, TenterhookError):
        if isinstance(event, SessionStart):  # which the client sends only to us, before anything else
            with _open_claims(payload) as notes:
                notes.update(started=list(names.values()), overdue=[])
        elif not isinstance(event, SessionEnd) and (claimed := _wait_for("claim", payload, WAIT_SECONDS)):
            shared = [impl for impl, name in names.items() if name in claimed]
            left = _left_to_the_app(hooks, shared, event)
            hooks = hooks_without(hooks, left)
            if any(impl.decides for impl in left):
                engine_of(hooks).for_observers = partial(_with_the_apps_verdict, payload)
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
    if any(role.rewrites and role.refuses for role in ours):  # not a filter, such as `redact`
        return []
    return [impl for impl in shared if impl in roles and not (ours and roles[impl].rewrites)]


def _with_the_apps_verdict(payload: Mapping[str, Any], ours: Outcome) -> Outcome:
    """Return our outcome with the app's decision, if that is the stricter."""
    with suppress(OSError, TenterhookError):
        if not ours.blocked and (verdict := _wait_for("verdict", payload, VERDICT_SECONDS)):
            decision, plugin, reason = verdict
            if _STRICTNESS.index(decision) > _STRICTNESS.index(ours.decision):
                return ours.replace(decision=decision, plugin=plugin, reason=reason)
    return ours


def _wait_for(kind: str, payload: Mapping[str, Any], seconds: float) -> list[Any]:
    """Return the app's claim or verdict. An app without our adapter leaves none, and is waited for once."""
    key, deadline = _key(kind, payload), time.monotonic() + seconds
    while True:
        with _open_claims(payload) as notes:
            if (found := notes.get("claims", {}).get(key)) and _is_fresh(found):
                return list(found[1])
            if kind in notes.get("overdue", []):
                return []
            if time.monotonic() > deadline:
                notes.setdefault("overdue", []).append(kind)
                return []
        time.sleep(0.005)


def _key(kind: str, payload: Mapping[str, Any]) -> str:
    return Client.fingerprint(kind, payload)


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
