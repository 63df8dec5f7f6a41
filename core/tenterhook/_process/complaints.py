"""The last payload that a client sent and we could not read, which no probe of `doctor`'s would reveal."""

import os
import time
from contextlib import suppress

from tenterhook import _stores
from tenterhook.files import data_dir


def _path(host: str) -> str:
    return os.path.join(data_dir(), "complaints", f"{host}.json")


def remember(host: str, cause: str) -> None:
    with suppress(OSError):
        _stores.write(_path(host), {"time": time.strftime("%Y-%m-%d %H:%M"), "cause": cause})


def forget(host: str) -> None:
    with suppress(OSError):
        os.unlink(_path(host))


def recall(host: str) -> str | None:
    complaint = _stores.read(_path(host))
    return f"On {complaint.get('time')}: {complaint.get('cause')}" if complaint else None
