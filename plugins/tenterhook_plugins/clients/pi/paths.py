"""Where pi keeps its extensions, settings and trust."""

import os

from tenterhook.hosts import Folders

# Packages in npm/ and git/ are extensions too.
_FILES = ("extensions/", "settings.json", "npm/", "git/")


def user_folder() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))


def folders() -> Folders:
    return Folders(
        guarded_names=tuple(f".pi/{name}" for name in _FILES),
        guarded=tuple(f"{user_folder()}/{name}" for name in (*_FILES, "trust.json")),
    )
