"""Where our extension goes in pi, and what keeps pi from loading it."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from tenterhook.hosts.install import Finding

from .._javascript.settings import FILE_NAME, JavaScriptInstaller
from .paths import user_folder

_EXTENSION = f"extensions/{FILE_NAME}"


class PiInstaller(JavaScriptInstaller):
    code = ("tenterhook_plugins.clients.pi", "extension.js")

    def paths(self, scope: str) -> list[str]:
        return [os.path.join(user_folder() if scope == "user" else os.path.abspath(".pi"), _EXTENSION)]

    def sources(self) -> dict[str, str]:
        return {**super().sources(), f"{user_folder()}/settings.json": "user"}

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
        """The nearest folder with a decision counts."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (decision := self.setting(f"{user_folder()}/trust.json", str(folder))) is not None:
                return decision is True
        return bool(self.setting(f"{user_folder()}/settings.json", "defaultProjectTrust") == "always")

    def _sole_extension(self, folder: Path) -> Path | None:
        """The file that makes pi take the whole folder for one package."""
        listed = self.setting(str(folder / "package.json"), "pi", "extensions")
        if present := [each for each in _texts(listed) if (folder / each).exists()]:
            return None if FILE_NAME in map(os.path.normpath, present) else folder / "package.json"
        return next(filter(Path.exists, (folder / "index.ts", folder / "index.js")), None)


def _ignoring_file(folder: Path) -> Path | None:
    """The last pattern that matches counts."""
    found = None
    for file in filter(Path.is_file, (folder / name for name in (".gitignore", ".ignore", ".fdignore"))):
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            if fnmatch(FILE_NAME, line.strip().removeprefix("!").removeprefix("/").removeprefix("**/")):
                found = None if line.startswith("!") else file
    return found


def _is_switched_off(path: str, listed: object, base: Path) -> bool:
    """`!PATTERN` excludes, `+PATH` overrules that, and `-PATH` overrules both."""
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
