"""Gemini CLI's settings.

In a folder that the person has not trusted, it runs no hook from any settings file, but it does run an
extension's. So the person's own install is an extension.
"""

import fnmatch
import glob
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tenterhook.files import canonical
from tenterhook.hosts.install import Entry, Finding, Installer

from .paths import user_folder

_NAME = "tenterhook"
_MANIFEST = {"name": _NAME, "version": "1.0.0", "description": "Runs your tenterhook plugins."}
_SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
_AGAIN = "Run `tenterhook install gemini`."


def _own(*names: str) -> str:
    return os.path.abspath(os.path.join(user_folder(), *names))


def _hooks_file() -> str:
    return _own("extensions", _NAME, "hooks", "hooks.json")


def _manifest_file() -> str:
    return _own("extensions", _NAME, "gemini-extension.json")


def _settings_files() -> dict[str, str]:
    """With their scopes. A value in a later one wins."""
    system = os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or os.path.join(_SYSTEM, "settings.json")
    defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
    files = {defaults or os.path.join(os.path.dirname(system), "system-defaults.json"): "system"}
    files[_own("settings.json")] = "user"
    files.setdefault(os.path.abspath(".gemini/settings.json"), "project")
    return files | {system: "system"}


class GeminiInstaller(Installer):
    timeout_unit = 1000
    project_variables = ("GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR")

    def paths(self, scope: str) -> list[str]:
        if scope != "user":
            return [os.path.abspath(".gemini/settings.json")]
        if self._allow_list():
            return [_own("settings.json"), _hooks_file()]
        return [_hooks_file(), _own("settings.json")]

    def sources(self) -> dict[str, str]:
        return {_hooks_file(): "user", **_settings_files()}

    def accepts_comments(self, path: str) -> bool:
        return True

    def handler(self, entry: Entry) -> dict[str, Any]:
        if entry.guards:  # it lets the tool run after an exit with 1
            entry = entry._replace(command=f"{entry.command} || exit 2")
        return super().handler(entry)

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        changes = super().write(path, entries)
        if path == _hooks_file() and not self._has_manifest():
            changes[_manifest_file()] = json.dumps(_MANIFEST, indent=2) + "\n"
        return changes

    def remove(self, path: str) -> dict[str, str | None]:
        changes = super().remove(path)
        if path == _hooks_file() and (changes.get(path) or "").strip() == "{}":
            return {path: None, _manifest_file(): None}
        return changes

    def advice(self, scope: str) -> list[str]:
        trust = "Gemini CLI reads the file only in a folder that you have told it to trust."
        return super().advice(scope) + ([] if self.paths(scope)[0] == _hooks_file() else [trust])

    def probe(self, session_id: str) -> dict[str, Any]:
        return super().probe(session_id) | {"tool_name": "run_shell_command"}

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        if not entries:
            return
        if (switch := self._deciding("hooksConfig", "enabled")) and switch[1] is False:
            yield Finding("problem", f"{switch[0]} switches all hooks off.")
        names = [each.listing.handler.get("name") or each.command for each in entries if each.listing]
        for path in _settings_files():
            disabled = self.setting(path, "hooksConfig", "disabled")
            if isinstance(disabled, list) and any(name in disabled for name in names):
                yield Finding("problem", f"{path} lists our hook in hooksConfig.disabled.")
        paths = {entry.path for entry in entries}
        if _hooks_file() in paths:
            yield from (Finding("problem", obstacle) for obstacle in self._extension_obstacles())
        elif not self._is_trusted_folder():
            yield Finding(
                "warning",
                "Gemini CLI runs no hook from a settings file here until you tell it to trust this folder. "
                "An extension runs in every folder, and `tenterhook install gemini` adds one where it may.",
            )
        elif _own("settings.json") in paths and not self._allow_list():
            yield Finding(
                "warning", f"This older install does not run in folders that you don't trust. {_AGAIN}"
            )

    def _extension_obstacles(self) -> Iterator[str]:
        if not self._has_manifest():
            yield f"{_manifest_file()} is missing or broken, so Gemini CLI skips the extension. {_AGAIN}"
        if not _is_plain_json(_hooks_file()):
            yield f"Gemini CLI skips {_hooks_file()}, where it accepts no comment or byte-order mark."
        if path := self._allow_list():
            yield f"{path} sets security.allowedExtensions, so Gemini CLI skips our extension. {_AGAIN}"
        enabled = True
        rules = self.setting(_own("extensions", "extension-enablement.json"), _NAME, "overrides")
        for rule in map(str, rules if isinstance(rules, list) else ()):
            pattern = glob.escape(rule.removeprefix("!")).replace("[*]", "*")
            if fnmatch.fnmatchcase(os.path.join(os.getcwd(), ""), pattern):
                enabled = not rule.startswith("!")
        if not enabled:
            yield f"Our extension is switched off here: `gemini extensions enable {_NAME} --scope workspace`"

    def _allow_list(self) -> str | None:
        """The file that admits only extensions from certain sources, which rules ours out."""
        found = self._deciding("security", "allowedExtensions")
        return found[0] if found and found[1] else None

    def _has_manifest(self) -> bool:
        path = _manifest_file()
        return (
            self.setting(path, "name") == _NAME
            and bool(self.setting(path, "version"))
            and _is_plain_json(path)
        )

    def _deciding(self, *keys: str) -> tuple[str, Any] | None:
        """The file whose value for a setting counts, and that value."""
        for path, scope in reversed(_settings_files().items()):
            value = self.setting(path, *keys)
            if value is not None and (scope != "project" or self._is_trusted_folder()):
                return path, value
        return None

    def _is_trusted_folder(self) -> bool:
        if os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
            return False
        if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
            return forced == "true"
        files = [path for path, scope in _settings_files().items() if scope != "project"]
        switches = [self.setting(path, "security", "folderTrust", "enabled") for path in reversed(files)]
        if next((switch for switch in switches if switch is not None), True) is False:
            return True
        rules = self.setting(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or _own("trustedFolders.json"))
        for path in sorted(rules or (), key=len, reverse=True):
            folder = canonical(os.path.dirname(path) if rules[path] == "TRUST_PARENT" else path)
            if os.path.commonpath([folder, canonical(".")]) == folder:
                return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
        return False


def _is_plain_json(path: str) -> bool:
    try:
        with open(path, encoding="utf-8") as file:
            json.load(file)
    except ValueError:
        return False
    return True
