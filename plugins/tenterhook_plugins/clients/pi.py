"""Guards pi, through the extension in pi.js."""

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import ClassVar
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

from tenterhook import Event, Hooks, Outcome, ToolEvent, UserPromptSubmit
from tenterhook.hosts import Folders, Traits, with_editor
from tenterhook.hosts.install import Finding

from ._common import Json, Proceed, ToolTable, screen_files
from ._edits import pi_edit
from ._javascript import FILE_NAME, JavaScriptClient, JavaScriptInstaller, Tools

_EXTENSION = f"extensions/{FILE_NAME}"
# Packages in npm/ and git/ are extensions too.
_FILES = ("extensions/", "settings.json", "npm/", "git/")
_FILE_START, _FILE_END = r'<file name="(.*)">\n', "\n</file>\n"  # around an @file of its command line
_PATH = {"path": "file_path"}
_EDIT = {"oldText": "old_string", "newText": "new_string"}


class PiTools(Tools):
    """Translates pi's tools to the calls that plugins know, and back."""

    names: ClassVar[ToolTable] = {
        "bash": ("Bash", {}),
        "powershell": ("PowerShell", {}),
        "read": ("Read", _PATH),
        "write": ("Write", _PATH),
        "edit": ("Edit", _PATH | _EDIT),
        "find": ("Glob", {}),
        "grep": ("Grep", {"ignoreCase": "-i"}),
    }

    def as_ours(self, payload: Json, event: ToolEvent) -> list[ToolEvent]:
        given = event.tool_input
        if event.tool_name == "edit":
            edits = given.get("edits") or [{}]
            calls = [self.renamed(event, {**_only(edit, _EDIT), **_only(given, _PATH)}) for edit in edits]
            editor = partial(pi_edit, [call.tool_input for call in calls])
            return [with_editor(call, editor) for call in calls]
        if event.tool_name == "bash":
            given = _with_timeout(given, 1000)
        return [self.renamed(event, given)]

    def as_theirs(self, payload: Json, tool_input: Json) -> Json:
        renamed = super().as_theirs(payload, tool_input)
        if payload["tool_name"] == "edit":
            return {**_only(renamed, _PATH), "edits": [_only(renamed, _EDIT)]}
        return _with_timeout(renamed, 1 / 1000) if payload["tool_name"] == "bash" else renamed

    def locate(self, tool: str, path: str, cwd: str) -> str:
        """Resolve a path as pi does, which forgives odd spaces and a leading @, and takes ~ and file URLs."""
        path = re.sub("[\xa0\u2000-\u200a\u202f\u205f\u3000]", " ", path).removeprefix("@")
        if path == "~" or path.startswith("~/"):
            path = os.path.expanduser(path)
        elif path.startswith("file://"):
            path = unquote(urlsplit(path.replace("\\", "/").rstrip(" ")).path)
        path = os.path.normpath(os.path.join(cwd, path))
        return _lookalike(path) if tool == "Read" and not os.path.exists(path) else path


def _lookalike(path: str) -> str:
    """Find what pi reads in place of a missing file: one whose name is spelt as macOS would spell it."""
    decomposed = normalize("NFD", path)
    spellings = (
        re.sub(r"(?i) ([AP]M\.)", "\u202f\\1", path),
        decomposed,
        path.replace("'", "\u2019"),
        decomposed.replace("'", "\u2019"),
    )
    return next(filter(os.path.exists, spellings), path)


def _only(fields: Json, names: Mapping[str, str]) -> Json:
    return {name: fields[name] for name in names if name in fields}


def _with_timeout(tool_input: Json, factor: float) -> Json:
    """Scale a timeout, since pi counts seconds, and plugins milliseconds."""
    timeout = tool_input.get("timeout")
    return {**tool_input, "timeout": timeout * factor} if isinstance(timeout, int | float) else tool_input


class Pi(JavaScriptClient):
    name = title = program = "pi"
    installer = "tenterhook_plugins.clients.pi:PiInstaller"
    traits = Traits(can_ask=True, shows_calls=True, describes_project=True)
    command_variables = ("PI_SESSION_ID",)
    tools = PiTools()

    def can_ask(self, payload: Json) -> bool:
        """Say whether it has dialogs, which its print and JSON modes lack."""
        return payload.get("can_ask") is True

    def dispatch(self, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
        if not isinstance(event, UserPromptSubmit):
            return proceed(event)
        files, end, typed = event.prompt.rpartition(_FILE_END)
        files, notes = screen_files(event, files, _FILE_START, proceed)
        outcome = proceed(event.replace(prompt=files + end + typed))
        return outcome.replace(notes=(*notes, *outcome.notes))

    def folders(self, project_dir: str) -> Folders:
        return Folders(
            guarded_names=tuple(f".pi/{name}" for name in _FILES),
            guarded=tuple(f"{_user_folder()}/{name}" for name in (*_FILES, "trust.json")),
        )


class PiInstaller(JavaScriptInstaller):
    """Knows where our extension goes, and what keeps pi from loading it."""

    code = ("tenterhook_plugins.clients", "pi.js")

    def paths(self, scope: str) -> list[str]:
        return [os.path.join(_user_folder() if scope == "user" else os.path.abspath(".pi"), _EXTENSION)]

    def sources(self) -> dict[str, str]:
        return {**super().sources(), f"{_user_folder()}/settings.json": "user"}

    def advice(self, scope: str) -> list[str]:
        trust = ["pi silently skips the file until you trust this project: start pi here, and run /trust."]
        return [*super().advice(scope), *(trust if scope != "user" else [])]

    def obstacles(self, path: str) -> Iterator[Finding]:
        folder = Path(path).parent
        if self.sources()[path] == "project" and not self._is_trusted():
            yield Finding("warning", f"pi skips {path} until you trust this project with /trust.")
        if sole := self._sole_extension(folder):
            yield Finding("problem", f"Because of {sole}, pi does not look for other extensions beside it.")
        if ignorer := _ignoring_file(folder):
            yield Finding("problem", f"{ignorer} matches {FILE_NAME}, so pi skips it.")
        for settings in dict.fromkeys((folder.parent / "settings.json", Path.cwd() / ".pi/settings.json")):
            if _is_switched_off(path, self.setting(str(settings), "extensions"), settings.parent):
                yield Finding("problem", f'"extensions" in {settings} switches {path} off.')

    def _is_trusted(self) -> bool:
        """Say whether pi trusts this project. The nearest folder with a decision counts."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (decision := self.setting(f"{_user_folder()}/trust.json", str(folder))) is not None:
                return decision is True
        return bool(self.setting(f"{_user_folder()}/settings.json", "defaultProjectTrust") == "always")

    def _sole_extension(self, folder: Path) -> Path | None:
        """Find the file that makes pi take the whole folder for one package."""
        listed = self.setting(str(folder / "package.json"), "pi", "extensions")
        if present := [each for each in _texts(listed) if (folder / each).exists()]:
            return None if FILE_NAME in map(os.path.normpath, present) else folder / "package.json"
        return next(filter(Path.exists, (folder / "index.ts", folder / "index.js")), None)


def _ignoring_file(folder: Path) -> Path | None:
    """Find the ignore file that hides ours. The last pattern that matches counts."""
    found = None
    for file in filter(Path.is_file, (folder / name for name in (".gitignore", ".ignore", ".fdignore"))):
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            if fnmatch(FILE_NAME, line.strip().removeprefix("!").removeprefix("/").removeprefix("**/")):
                found = None if line.startswith("!") else file
    return found


def _is_switched_off(path: str, listed: object, base: Path) -> bool:
    """Apply pi's list, in which `!PATTERN` excludes, `+PATH` overrules that, and `-PATH` overrules both."""
    exact, patterns = set(), []
    for each in _texts(listed):
        sign, rest = each[:1], os.path.expanduser(each[1:])
        if sign == "!":
            patterns += [rest, rest.replace("**/", "")]
        elif os.path.normpath(base / rest) == path:
            exact.add(sign)
    spellings = (path, os.path.relpath(path, base), FILE_NAME)
    # `fnmatch` knows no braces or groups, so a pattern that has them is taken to match.
    is_excluded = any(
        fnmatch(spelling, pattern) or set(pattern) & set("{(")
        for spelling in spellings
        for pattern in patterns
    )
    return "-" in exact or (is_excluded and "+" not in exact)


def _texts(listed: object) -> list[str]:
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []


def _user_folder() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))
