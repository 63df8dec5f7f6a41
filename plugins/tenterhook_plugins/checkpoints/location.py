"""Where a workspace's store is. This is all that an event imports when there is nothing to do."""

import hashlib
import os

from tenterhook import data_dir


def folder_for(root: str) -> str:
    return os.path.join(data_dir(), "checkpoints", hashlib.sha256(os.fsencode(root)).hexdigest()[:24])


def has_open_calls(project_dir: str) -> bool:
    try:
        return bool(os.listdir(os.path.join(folder_for(os.path.realpath(project_dir)), "open")))
    except OSError:
        return False
