"""Keeping a store within its limits of size and age."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from tenterhook import TenterhookError

from .git import names_in
from .journal import Call, Journal
from .store import VERSION, Store, exclusively, read_json

HOUR, DAY = 3600, 86400
# Freeing more than is needed spares the next calls this work.
FULLNESS_AFTERWARDS = 0.8


def make_room(store: Store, needed: int) -> bool:
    """Evict what is too old, then the oldest while `needed` bytes don't fit. True if the index went too."""
    now, limits = time.time(), store.limits
    is_due = now - store.state.get("swept", 0) > min(DAY, limits.seconds)
    if not is_due and store.state["size"] + needed <= limits.store_bytes:
        return False
    journal = Journal(store)
    calls = sorted(journal.open_calls() + journal.closed_calls(), key=lambda call: call.started)
    while calls and now - calls[0].started > limits.seconds:
        journal.forget(calls.pop(0))

    sizes = _object_sizes(store)
    # An object goes when the newest call that needs it does.
    last_needed_by = {name: call.id for call in calls for name in _objects_of(store, call)}
    indexed = {line.split()[1] for line in names_in(store.git.run("ls-files", "-z", "--stage"))}
    freed_with = dict.fromkeys((call.id for call in calls), 0)
    for name in last_needed_by.keys() - indexed:
        freed_with[last_needed_by[name]] += sizes.get(name, 0)
    size = sum(sizes.get(name, 0) for name in last_needed_by.keys() | indexed)
    if size + needed > limits.store_bytes:
        for call in [call for call in calls if not _is_recent(call, now)]:
            if size + needed > limits.store_bytes * FULLNESS_AFTERWARDS:
                journal.forget(call)
                calls.remove(call)
                size -= freed_with[call.id]

    kept = {name for call in calls for name in _objects_of(store, call)}
    drops_index = bool(indexed) and size + needed > limits.store_bytes
    if drops_index:
        store.forget_index()
    else:
        kept |= indexed
    for name in sizes.keys() - kept:
        store.remove(f"objects/{name[:2]}/{name[2:]}")
    store.state.update(size=sum(sizes.get(name, 0) for name in kept), swept=now)
    if is_due:
        _empty_abandoned_stores(store.folder)
    return drops_index


def _is_recent(call: Call, now: float) -> bool:
    return now - call.started < (DAY if call.promised or call.tree else HOUR)


def _objects_of(store: Store, call: Call) -> set[str]:
    if not call.tree:
        return {version.blob for version in call.earlier.values()}
    listing = store.git.run("ls-tree", "-r", "-t", "-z", call.tree, ok=(0, 1, 128))  # it may be damaged
    return {call.tree, *(line.split()[2] for line in names_in(listing))}


def _object_sizes(store: Store) -> dict[str, int]:
    """Also finds the drafts that a killed git leaves among the objects."""
    sizes = {}
    for prefix in os.listdir(store.path("objects")):
        with suppress(NotADirectoryError), os.scandir(store.path("objects", prefix)) as entries:
            sizes.update({prefix + entry.name: entry.stat().st_size for entry in entries})
    return sizes


def _empty_abandoned_stores(own_folder: str) -> None:
    """Nothing else would ever evict from the store of a workspace that is out of use."""
    stores = os.path.dirname(own_folder)
    for folder in {os.path.join(stores, name) for name in os.listdir(stores)} - {own_folder}:
        with suppress(OSError, TenterhookError), exclusively(folder, deadline=0):
            is_ours = read_json(os.path.join(folder, "format.json")).get("version") == VERSION
            if is_ours and read_json(os.path.join(folder, "last.json")).get("expires", 0) < time.time():
                _empty(folder)


def _empty(folder: str) -> None:
    """The lock stays, as someone may be waiting for it, and so does the count of ids."""
    import shutil

    # Records go before what they refer to, in case this is cut short.
    for name in ("format.json", "state.json", "index", "open", "calls", "before", "objects"):
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            shutil.rmtree(path)
        elif os.path.exists(path):
            os.unlink(path)
