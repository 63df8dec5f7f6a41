"""Finding clients through their entry points."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache

from tenterhook._errors import TenterhookError, describe, suggest
from tenterhook._events import Event
from tenterhook._loading import discovery
from tenterhook.hosts._client import Client, Folders, Traits

GROUP = "tenterhook.hosts"
DEFAULT = "claude-code"
# It is part of the core, and so can answer even where the entry points are lost.
_DEFAULT_TARGET = "tenterhook_plugins.clients.claude_code:ClaudeCode"
_OWN_HOSTS = ("tenterhook", "check")  # `check` tells what the agent would do


def client_names() -> list[str]:
    """The names of the installed clients. None of them is imported."""
    return sorted(_targets())


def labelled(name: str, text: str | None = None) -> str:
    """A client's name, or a text that names it, as the person is shown it."""
    client = clients().get(name)
    return f"{text or name}{'' if client is None or client.verified else ' (unverified)'}"


def client_named(name: str) -> Client:
    """A TenterhookError says that there is no such client, or why it cannot load."""
    if name == DEFAULT:
        return _load(name, _DEFAULT_TARGET)
    if name not in (targets := _targets()):
        raise TenterhookError(f"There is no host {name!r}. {suggest(name, targets)}")
    return _load(name, targets[name])


def clients() -> dict[str, Client]:
    """The installed clients that load. A broken one blocks its own events, and no other host's."""
    found = {DEFAULT: client_named(DEFAULT)}
    with suppress(TenterhookError):  # with no entry points, loading the plugins says so
        for name, target in sorted(_targets().items()):
            with suppress(TenterhookError):
                found[name] = _load(name, target)
    return found


@cache
def traits_of(host: str) -> Traits:
    """The traits of an `event.host`. A host that is no client, and embeds none, has none of them."""
    if host in _OWN_HOSTS:
        return Traits(own_agent=True)
    client = _client_behind(host)
    return Traits() if client is None else client.embeddings.get(host, client.traits)


def folders_of(event: Event) -> Folders:
    """The guarded paths of every client, and the scratch folders and workspaces of the event's own.

    A host that is no client gets the scratch folders of all, since `check` and a replay judge for any.
    """
    own = _client_behind(event.host)
    everyones = {client: client.folders(event.project_dir) for client in clients().values()}
    served = tuple(event.metadata.get("workspaces", ())) if event.host == "proxy" else ()
    return Folders(
        guarded_names=tuple(name for each in everyones.values() for name in each.guarded_names),
        guarded=tuple(path for each in everyones.values() for path in each.guarded),
        scratch=tuple(
            path for client, each in everyones.items() if own in (client, None) for path in each.scratch
        ),
        workspaces=everyones[own].workspaces if own in everyones else served,
    )


def _client_behind(host: str) -> Client | None:
    with suppress(TenterhookError):
        if host == DEFAULT or host in _targets():
            return client_named(host)
    return next((client for client in clients().values() if host in client.embeddings), None)


def _targets() -> dict[str, str]:
    return _targets_on(tuple(sys.path))


@cache
def _targets_on(path: tuple[str, ...]) -> dict[str, str]:
    """Each client's entry point. They are looked for once, unless `sys.path` changes."""
    points = discovery.scan_cached(group=GROUP)
    # A client from another package beats a later built-in of the same name.
    points = sorted(points, key=lambda point: point["distribution"] != "tenterhook")
    return {point["name"]: point["value"] for point in points} | {DEFAULT: _DEFAULT_TARGET}


@cache
def _load(name: str, target: str) -> Client:
    try:
        found = discovery.load(target)
        client = found() if isinstance(found, type) else found
    except (Exception, SystemExit) as error:
        raise TenterhookError(f"The client {name!r} cannot load: {describe(error)}.") from None
    if not isinstance(client, Client) or client.name != name:
        raise TenterhookError(f"The entry point {name} = {target} must be a Client whose name is {name!r}.")
    return client
