"""What a deletion would cost, in a few words."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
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
    pending = list(paths)
    while pending:  # `os.walk` recurses before Python 3.12
        path = pending.pop()
        if os.path.islink(path) or not os.path.isdir(path):
            yield os.path.lexists(path)
        elif recursive:
            yield False
            with suppress(OSError), os.scandir(path) as entries:
                pending += (entry.path for entry in islice(entries, MOST_COUNTED))
