"""Finds clients through their entry points, and tells a plugin about its host."""

from contextlib import suppress
from functools import cache

from tenterhook._errors import TenterhookError, describe, suggest
from tenterhook._events import Event
from tenterhook._loading import discovery
from tenterhook.hosts._client import Client, Folders, Traits

GROUP = "tenterhook.hosts"
DEFAULT = "claude-code"
_OWN_HOSTS = ("tenterhook", "check")  # `check` tells what the agent would do


def client_names() -> list[str]:
    """List the installed clients, without importing any."""
    return discovery.names(GROUP)


def labelled(name: str, text: str | None = None) -> str:
    """Mark a client's name, or a text that names it, if the client is unverified."""
    client = clients().get(name)
    if client is not None and not client.verified:
        return f"{text or name} (unverified)"
    return text or name


def client_named(name: str) -> Client:
    """Load one client. A TenterhookError says that there is no such client, or why it cannot load."""
    if name not in (names := client_names()):
        raise TenterhookError(f"There is no host {name!r}. {suggest(name, names)}")
    return _load(name, discovery.entry_point(GROUP, name).value)


def clients() -> dict[str, Client]:
    """Return the installed clients that load. A broken one blocks its own events, and no other host's."""
    found = {}
    with suppress(TenterhookError):  # with no entry points, loading the plugins says so
        targets = sorted((point.name, point.value) for point in discovery.scan(GROUP))
        names = [name for name, _ in targets]
        for name, target in targets:
            if names.count(name) == 1:  # two of one name are both broken
                with suppress(TenterhookError):
                    found[name] = _load(name, target)
    return found


@cache
def traits_of(host: str) -> Traits:
    """Return the traits of an `event.host`. One that is no client, and embeds none, has none."""
    if host in _OWN_HOSTS:
        return Traits(own_agent=True)
    client = _client_behind(host, clients())
    return Traits() if client is None else client.embeddings.get(host, client.traits)


def folders_of(event: Event) -> Folders:
    """Return every client's guarded paths, and the scratch folders and workspaces of the event's own.

    A host that is no client gets the scratch folders of all, since `check` and a replay judge for any.
    """
    found = clients()
    own = _client_behind(event.host, found)
    folders = {client: client.folders(event.project_dir) for client in found.values()}
    served = tuple(event.metadata.get("workspaces", ())) if event.host == "proxy" else ()
    return Folders(
        guarded_names=tuple(name for each in folders.values() for name in each.guarded_names),
        guarded=tuple(path for each in folders.values() for path in each.guarded),
        scratch=tuple(
            path for client, each in folders.items() if own in (client, None) for path in each.scratch
        ),
        workspaces=folders[own].workspaces if own in folders else served,
    )


def _client_behind(host: str, found: dict[str, Client]) -> Client | None:
    return found.get(host) or next((each for each in found.values() if host in each.embeddings), None)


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
