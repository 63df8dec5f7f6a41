"""Where Gemini CLI keeps its settings, plans and memories."""

import os

from tenterhook.files import canonical
from tenterhook.hosts import Folders

_EXTENSION = ("extensions/tenterhook/", "extensions/extension-enablement.json")
_SCRATCH = ("GEMINI.md", "tmp/*/memory/", "tmp/*/plans/", "tmp/*/*/plans/")


def user_folder() -> str:
    return os.path.abspath(
        os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")
    )


def folders() -> Folders:
    own = user_folder()
    real = canonical(own)
    return Folders(
        guarded_names=(".gemini/settings.json", "gemini-cli/settings.json", "geminicli/settings.json"),
        guarded=(
            *(f"{own}/{name}" for name in ("settings.json", "trustedFolders.json", *_EXTENSION)),
            "/etc/gemini-cli/",
            "/Library/Application Support/GeminiCli/",
        ),
        scratch=tuple(f"{real}/{name}" for name in _SCRATCH),
    )
