"""Small JSON documents that several processes share: plugin state and trusted folders."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenterhook._errors import TenterhookError
from tenterhook._storage.files import private_dir, write_atomically

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 30


def read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        version, data = document["version"], dict(document["data"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TenterhookError(f"{path} cannot be read ({error}). Delete it to start afresh.") from None
    if version != FORMAT_VERSION:
        raise TenterhookError(f"{path} has format version {version}. Upgrade tenterhook to read it.")
    return data


def write(path: str, data: dict[str, Any]) -> None:
    private_dir(os.path.dirname(path))
    write_atomically(path, json.dumps({"version": FORMAT_VERSION, "data": data}).encode(), 0o600)


@contextmanager
def edit(path: str) -> Iterator[dict[str, Any]]:
    """Lock a document and yield it. Changes are saved unless the block raises."""
    private_dir(os.path.dirname(path))
    with _locked(f"{path}.lock"):
        data = read(path)
        before = json.dumps(data)
        yield data
        if json.dumps(data) != before:
            write(path, data)


@contextmanager
def _locked(path: str) -> Iterator[None]:
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # Polled, so that a holder that never lets go gives an error instead of a hang.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TenterhookError(f"{path} stayed locked for {LOCK_WAIT_SECONDS} s.") from None
                time.sleep(0.002)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child has a copy
        os.close(descriptor)
