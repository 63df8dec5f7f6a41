"""From a URL to a store, through the entry points of the group `tenterhook.stores`."""

from typing import Any

from tenterhook._errors import ConfigError, describe, suggest
from tenterhook._loading import discovery
from tenterhook._storage.stores import Store


def store_for(given: Store | str) -> Store:
    """Errors name the scheme alone, since the rest of a URL may hold a password."""
    if not isinstance(given, str):
        if not callable(getattr(given, "open", None)):
            raise TypeError(f"store takes a URL or an object with `open`, not a {type(given).__name__}.")
        return given
    scheme, is_url, _ = given.partition("://")
    if not is_url:
        raise ConfigError("The store must be a URL, such as redis://localhost/0.")
    known = {point["name"]: point["value"] for point in discovery.scan("tenterhook.stores")}
    if (scheme := scheme.lower()) not in known:
        raise ConfigError(f"No store is installed for {scheme}:// URLs. {suggest(scheme, known)}")
    try:
        make_store: Any = discovery.load(known[scheme])
        store: Store = make_store(given)
    except Exception as error:
        raise ConfigError(f"The {scheme} store cannot be set up: {describe(error)}.") from None
    return store
