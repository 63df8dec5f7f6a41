"""Creating a `.env` from its example, which neither shows a secret nor replaces one."""

from __future__ import annotations

import os

from tenterhook.files import canonical
from tenterhook.shell import Access

from .secrets import ENV_TEMPLATES

LARGEST_EXAMPLE = 1_000_000


def is_made_from_example(access: Access, copied: list[Access]) -> bool:
    """Say whether the access does that. `copied` is what the call's `cp` and `cat` commands read."""
    name = os.path.basename(access.path)
    if access.action != "write" or not (name == ".env" or name.startswith(".env.")):
        return False
    if access.remote or access.glob or not access.known or os.path.lexists(access.real):
        return False
    if access.real != os.path.join(canonical(os.path.dirname(access.path)), name):
        return False  # a dangling link, which leads to a file of another name
    examples = [stem + ending for stem in (name, ".env") for ending in ENV_TEMPLATES]
    if access.command is None and (text := access.result("")) is not None:
        return any(_holds(os.path.join(os.path.dirname(access.real), each), text) for each in examples)
    # Either `cp EXAMPLE .env`, or `cat EXAMPLE > .env`.
    fits = (
        os.path.basename(other.real) in examples
        for other in copied
        if other.command is not None
        and (other.command.family, other.command is access.command) in (("cp", True), ("cat", False))
        and access.source in other.source
    )
    return next(fits, False) and all(fits)


def _holds(path: str, text: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(LARGEST_EXAMPLE).split() == text.split()
    except OSError:
        return False
