"""What a deletion would cost, in a few words."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice

from tenterhook.shell import Access

MOST_COUNTED = 1_000


def loss_by(access: Access) -> str:
    if access.action != "delete" or "/**/" in access.path:  # repeating a `find` would take too long
        return ""
    paths = access.paths()
    if paths and not access.glob:
        paths = (access.real,)
    seen = list(islice(_entries(paths, access.recursive), MOST_COUNTED))
    files = sum(seen)
    if not files:
        return ""
    at_least = "at least " if len(seen) == MOST_COUNTED else ""
    return f"{at_least}{files:,} {'file' if files == 1 else 'files'} would be lost"


def _entries(paths: tuple[str, ...], recursive: bool) -> Iterator[bool]:
    """True for each file and False for each folder, so that the caller can stop either kind of long walk."""
    for path in paths:
        if os.path.islink(path) or not os.path.isdir(path):
            yield os.path.lexists(path)
        elif recursive:
            for _, _, names in os.walk(path):
                yield False
                yield from (True for _ in names)
