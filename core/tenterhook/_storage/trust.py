"""The folders whose config may run code and switch guards off."""

import os

from tenterhook._storage import documents as _store
from tenterhook._storage.files import data_dir


def _path() -> str:
    return os.path.join(data_dir(), "trust.json")


def is_trusted(folder: str) -> bool:
    return os.path.realpath(folder) in _store.read(_path()).get("folders", ())


def set_trusted(folder: str, trusted: bool) -> None:
    real = os.path.realpath(folder)
    with _store.edit(_path()) as data:
        others = set(data.get("folders", ())) - {real}
        data["folders"] = sorted(others | {real} if trusted else others)
