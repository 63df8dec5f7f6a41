"""No force-pushes, reproducible installs, and no stopping while the tests fail."""

import re
import subprocess
from typing import Any

from tenterhook import PreToolUse, Stop, hookimpl
from tenterhook.shell import parse

FORCE_FLAGS = ("-f", "--force", "--force-with-lease", "--mirror")
NO_TESTS_COLLECTED, COMMAND_NOT_FOUND = 5, 127


class TeamPolicy:
    def __init__(self, test_command: str = "pytest -q", test_timeout: float = 45) -> None:
        self.test_command, self.test_timeout = test_command, test_timeout

    @hookimpl
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        for push in event.commands("git push *"):
            if push.has(*FORCE_FLAGS) or any(ref.startswith("+") for ref in push.operands):
                return "Force-pushes are not allowed here. Push a new commit instead."
        return None

    @hookimpl(tool="Bash")
    def rewrite_input(self, event: PreToolUse) -> dict[str, Any] | None:
        if not event.commands("npm i*"):
            return None
        text = event.tool_input["command"]
        # Change each word that may be the subcommand, and keep the change if the parser agrees that it was.
        for word in reversed(list(re.finditer(r"\b(install|i)\b", text))):
            changed = text[: word.start()] + "ci" + text[word.end() :]
            if count(changed, "npm ci") > count(text, "npm ci"):
                text = changed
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


def count(script: str, pattern: str) -> int:
    """Without a `*`, a pattern leaves out `npm install left-pad`, which `npm ci` could not do."""
    return len(parse(script).commands(pattern))
