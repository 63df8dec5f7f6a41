"""No force-pushes, reproducible installs, and no stopping while the tests fail."""

import re
import shlex
import subprocess
from typing import Any

from tenterhook import PreToolUse, Stop, hookimpl

# A quoted string is one token, so `echo "git push -f"` is left alone.
TOKEN = re.compile(r"""(?:[^\s;&|()'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+|[;&|()\n]""", re.DOTALL)
SEPARATORS = set(";&|()\n")
FORCE = re.compile(r"--force(-with-lease.*)?|--mirror|-[a-z]*f[a-z]*|\+.+")
GIT_OPTIONS_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree")
NO_TESTS_COLLECTED, COMMAND_NOT_FOUND = 5, 127


class TeamPolicy:
    def __init__(self, test_command: str = "pytest -q", test_timeout: float = 45) -> None:
        self.test_command, self.test_timeout = test_command, test_timeout

    @hookimpl(tool="Bash")
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        for tokens in commands(event.tool_input["command"]):
            if is_force_push([shlex.split(token[0])[0] for token in tokens]):
                return "Force-pushes are not allowed here. Push a new commit instead."
        return None

    @hookimpl(tool="Bash")
    def rewrite_input(self, event: PreToolUse) -> dict[str, Any]:
        text = event.tool_input["command"]
        for tokens in reversed(commands(text)):
            # With arguments it may be adding a package, which `npm ci` cannot do.
            if [token[0] for token in tokens] in (["npm", "install"], ["npm", "i"]):
                text = text[: tokens[1].start()] + "ci" + text[tokens[1].end() :]
        return {**event.tool_input, "command": text}

    @hookimpl
    def stop(self, event: Stop) -> str | None:
        if event.dry_run:
            return None
        event.notify(f"Running {self.test_command}")
        tests = subprocess.run(
            self.test_command,
            shell=True,
            cwd=event.project_dir,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=self.test_timeout,
        )
        if tests.returncode in (NO_TESTS_COLLECTED, COMMAND_NOT_FOUND):
            event.notify("No tests ran. Set test_command under [plugins.team-policy].")
        elif tests.returncode:
            return f"The tests fail. Fix them before you finish.\n\n{tests.stdout[-2000:]}"
        return None


def commands(text: str) -> list[list[re.Match[str]]]:
    """The tokens of each command in a line such as `cd web && npm install`."""
    found: list[list[re.Match[str]]] = [[]]
    for token in TOKEN.finditer(text):
        if token[0] in SEPARATORS:
            found.append([])
        else:
            found[-1].append(token)
    return found


def is_force_push(words: list[str]) -> bool:
    rest = words[words.index("git") + 1 :] if "git" in words else []
    while rest and rest[0].startswith("-"):
        rest = rest[2 if rest[0] in GIT_OPTIONS_WITH_VALUES else 1 :]
    return rest[:1] == ["push"] and any(map(FORCE.fullmatch, rest[1:]))
