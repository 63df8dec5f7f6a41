"""Copilot's folders of hook files, in each of which we own one."""

import codecs
import glob
import json
import os
from collections.abc import Iterator, Sequence

from tenterhook.files import canonical
from tenterhook.hosts.install import Entry, Finding, Installer

from .._project import project_root
from .paths import PROJECT_HOOKS, PROJECT_SETTINGS, USER_SETTINGS, user_folder

_POLICIES = "/etc/github-copilot/policy.d"
_CLAUDE_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")  # which it heeds too


class CopilotInstaller(Installer):
    grouped = False
    required = {"version": 1}  # noqa: RUF012
    project_variables = ("COPILOT_PROJECT_DIR",)

    def paths(self, scope: str) -> list[str]:
        return [os.path.join(_folder(scope), "tenterhook.json")]

    def sources(self) -> dict[str, str]:
        found = super().sources()
        for scope in ("project", "user", "system"):
            files = glob.glob(os.path.join(glob.escape(_folder(scope)), "*.json"))
            found |= dict.fromkeys([*sorted(files), *_settings(scope)], scope)
        return found

    def accepts_comments(self, path: str) -> bool:
        """Its settings may have them, unlike its hook files."""
        return path in (*_settings("user"), *_settings("project"))

    def remove(self, path: str) -> dict[str, str | None]:
        changes = super().remove(path)
        if (text := changes.get(path)) and json.loads(text) in (
            self.required,
            {**self.required, "hooks": {}},
        ):
            changes[path] = None
        return changes

    def advice(self, scope: str) -> list[str]:
        lines = ["Restart any running Copilot CLI session. VS Code reads the same file, which is unverified."]
        if scope != "user":
            lines.append("Copilot CLI reads the file only in a folder that you have told it to trust.")
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        sources = self.sources()
        files = [path for path in dict.fromkeys(each.path for each in entries) if sources[path] != "system"]
        if not files:
            return
        claude = [os.path.join(project_root(), name) for name in _CLAUDE_SETTINGS]
        for path in dict.fromkeys([*_settings("user"), *_settings("project"), *claude, *files]):
            if self.setting(path, "disableAllHooks") is True:
                yield Finding(
                    "problem", f"{path} sets disableAllHooks, which tells Copilot to skip our hooks."
                )
        for path in files:
            with open(path, "rb") as file:
                if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
                    remedy = "`tenterhook install copilot` removes it."
                    yield Finding("problem", f"Copilot CLI drops {path} for its byte-order mark. {remedy}")
            if sources[path] == "project" and not self._trusts(canonical(".")):
                yield Finding("warning", f"Copilot CLI skips {path} until you tell it to trust this folder.")

    def _trusts(self, folder: str) -> bool:
        if os.environ.get("COPILOT_ALLOW_ALL") == "true":
            return True
        lists = [self.setting(path, "trustedFolders") for path in _settings("user")]
        trusted = [canonical(str(each)) for names in lists if isinstance(names, list) for each in names]
        return any(os.path.commonpath([each, folder]) == each for each in trusted)


def _folder(scope: str) -> str:
    if scope == "user":
        return os.path.join(user_folder(), "hooks")
    return _POLICIES if scope == "system" else os.path.join(project_root(), PROJECT_HOOKS)


def _settings(scope: str) -> list[str]:
    if scope == "user":
        return [os.path.join(user_folder(), name) for name in USER_SETTINGS]
    return [os.path.join(project_root(), name) for name in PROJECT_SETTINGS] if scope == "project" else []
