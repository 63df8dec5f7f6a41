"""The last payload that a client sent and we could not read, which no probe of `doctor`'s would reveal."""

import os
import time
from contextlib import suppress

from tenterhook._storage import documents
from tenterhook._storage.files import data_dir


def _path(host: str) -> str:
    return os.path.join(data_dir(), "complaints", f"{host}.json")


def remember(host: str, cause: str) -> None:
    with suppress(OSError):
        documents.write(_path(host), {"time": time.strftime("%Y-%m-%d %H:%M"), "cause": cause})


def forget(host: str) -> None:
    with suppress(OSError):
        os.unlink(_path(host))


def recall(host: str) -> str | None:
    complaint = documents.read(_path(host))
    return f"On {complaint.get('time')}: {complaint.get('cause')}" if complaint else None
