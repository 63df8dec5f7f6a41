"""Where Gemini CLI keeps its settings, plans and memories."""

import os

from tenterhook.hosts import Folders

_EXTENSION = ("extensions/tenterhook/", "extensions/extension-enablement.json")
_SCRATCH = ("GEMINI.md", "tmp/*/memory/", "tmp/*/plans/", "tmp/*/*/plans/")


def user_folder() -> str:
    return os.path.abspath(
        os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")
    )


def folders() -> Folders:
    own = user_folder()
    real = os.path.realpath(own)
    return Folders(
        guarded_names=(".gemini/settings.json", "gemini-cli/settings.json", "geminicli/settings.json"),
        guarded=tuple(f"{own}/{name}" for name in ("settings.json", "trustedFolders.json", *_EXTENSION)),
        scratch=tuple(f"{real}/{name}" for name in _SCRATCH),
    )
