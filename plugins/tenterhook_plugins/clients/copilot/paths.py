"""Where Copilot keeps its hooks, settings, servers and sessions."""

import json
import os
from contextlib import suppress

from tenterhook.files import canonical
from tenterhook.hosts import Folders

PROJECT_HOOKS = ".github/hooks"
PROJECT_SETTINGS = (".github/copilot/settings.json", ".github/copilot/settings.local.json")
USER_SETTINGS = ("settings.json", "config.json")
_PROJECT_SERVERS = (".mcp.json", ".github/mcp.json")
_USER_SERVERS = "mcp-config.json"
_SCRATCH = ("plan.md", "files/", "research/")


def user_folder() -> str:
    return os.path.abspath(os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot"))


def folders() -> Folders:
    own = user_folder()
    real = canonical(own)
    return Folders(
        guarded_names=(f"{PROJECT_HOOKS}/", *PROJECT_SETTINGS, *_PROJECT_SERVERS, "github-copilot/policy.d/"),
        guarded=(
            *(f"{own}/{name}" for name in ("hooks/", *USER_SETTINGS, _USER_SERVERS)),
            os.path.expanduser("~/.copilot/hooks/"),  # where VS Code looks, whatever COPILOT_HOME says
        ),
        scratch=tuple(f"{real}/session-state/*/{name}" for name in _SCRATCH),
    )


def mcp_servers(project_dir: str) -> list[str]:
    names = ["github-mcp-server"]
    files = [os.path.join(project_dir, name) for name in _PROJECT_SERVERS]
    for path in filter(os.path.isfile, [os.path.join(user_folder(), _USER_SERVERS), *files]):
        with suppress(OSError, ValueError, AttributeError, RecursionError), open(path, "rb") as file:
            settings = json.load(file)
            names += settings.get("mcpServers", settings).keys()
    return names
