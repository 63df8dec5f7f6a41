"""Claude Code's settings files."""

import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from tenterhook.hosts.claude_code.paths import user_folder
from tenterhook.hosts.install import Entry, Finding, Installer, listings

_MANAGED = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")  # as --bare and --safe-mode
_STRICT_EVENTS = ("PreToolUse", "PreSkillShellCommand", "PermissionRequest")


class ClaudeCodeInstaller(Installer):
    project_variables = ("CLAUDE_PROJECT_DIR",)

    def paths(self, scope: str) -> list[str]:
        return [
            os.path.abspath(os.path.join(user_folder() if scope == "user" else ".claude", "settings.json"))
        ]

    def sources(self) -> dict[str, str]:
        managed = [os.path.join(user_folder(), "remote-settings.json")]  # its copy of what a server manages
        for folder in filter(None, (_MANAGED, os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH"))):
            managed.append(os.path.join(folder, "managed-settings.json"))
            managed += sorted(glob.glob(os.path.join(glob.escape(folder), "managed-settings.d", "*.json")))
        local = os.path.abspath(".claude/settings.local.json")
        return {**super().sources(), local: "project", **dict.fromkeys(managed, "system")}

    def handler(self, entry: Entry) -> dict[str, Any]:
        return super().handler(entry) | ({"onFailure": "block"} if entry.guards else {})

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        if not entries:
            return
        sources = self.sources()
        is_managed = any(sources[entry.path] == "system" for entry in entries)
        for path, scope in sources.items():
            if self.setting(path, "disableAllHooks") is True and (scope == "system" or not is_managed):
                yield Finding("problem", f"{path} switches all hooks off.")
            if scope == "system" and not is_managed and (lock := self._lock(path)):
                yield Finding(
                    "problem",
                    f"{path} sets {lock}, so Claude Code skips the hooks in your and the project's settings. "
                    "Ask your administrator to add tenterhook's entries to the managed settings.",
                )
        if not is_managed:
            yield from self._variables()
        for path in dict.fromkeys(entry.path for entry in entries):
            if flaw := self._flaw(path):
                yield Finding("problem", f"Claude Code drops every hook in {path}: {flaw}")

    def _variables(self) -> Iterator[Finding]:
        for name in _WITHOUT_HOOKS:
            places = {path: self.setting(path, "env", name) for path in self.sources()}
            for place, value in {"the environment": os.environ.get(name), **places}.items():
                if str(value).lower() in ("1", "true", "yes", "on"):
                    yield Finding("problem", f"{name} is set in {place}, so Claude Code skips our hooks.")

    def _flaw(self, path: str) -> str | None:
        """One wrong value, even in a setting that has nothing to do with hooks, costs the whole file."""
        document = self.read(path)
        for event in _STRICT_EVENTS:
            if not _is_well_formed(document["hooks"].get(event, [])):
                return f"a {event} entry is malformed."
        return _ask_claude_code(path) if document.keys() - {"hooks"} else None

    def _lock(self, path: str) -> str | None:
        """The managed setting that shuts other files' hooks out."""
        if self.setting(path, "allowManagedHooksOnly") is True:
            return "allowManagedHooksOnly"
        locked = self.setting(path, "strictPluginOnlyCustomization")
        if locked is True or (isinstance(locked, list) and "hooks" in locked):
            return "strictPluginOnlyCustomization"
        return None


def _is_well_formed(groups: object) -> bool:
    skipped: list[str] = []
    for listing in listings({"hooks": {"PreToolUse": groups}}, skipped.append):
        handler = listing.handler
        if not (isinstance(listing.matcher, str) and isinstance(handler, dict) and "type" in handler):
            return False
        if not isinstance(handler.get("timeout", 1), int | float):
            return False
        if handler["type"] == "command" and listing.command is None:
            return False
    return not skipped


def _ask_claude_code(path: str) -> str | None:
    """Only it knows its schema. It gets a copy in an empty home, so that it trusts and starts nothing."""
    if (program := shutil.which("claude")) is None:
        return None
    with tempfile.TemporaryDirectory() as home:
        project = os.path.join(home, "project")
        os.makedirs(os.path.join(project, ".claude"))
        shutil.copyfile(path, os.path.join(project, ".claude/settings.json"))
        offline = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        try:
            report = subprocess.run(
                [program, "doctor"],
                cwd=project,
                env={"PATH": os.environ.get("PATH", ""), "HOME": home, **offline},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            ).stdout.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired):
            return None
    flaws = re.findall(r"project/\.claude/settings\.json \u203a (.*)", report)
    return next((flaw for flaw in flaws if not re.search("skipped|ignored", flaw)), None)
