"""The rules' ids, default levels and meanings, and `RuleFinding`, which says that a call breaks one."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches

from tenterhook.shell import Access, Command

LEVELS = ("block", "ask", "pass")

# When one command breaks several rules of one level, the first here is the one named.
RULES = {
    "privilege": ("block", "runs as another user"),
    "power": ("block", "shuts down or restarts a machine"),
    "disk": ("block", "formats or overwrites a disk, or copies raw blocks"),
    "wipe": ("block", "hits all of a system folder, the home folder or the workspace"),
    "guard-config": ("ask", "changes the hooks that guard this session"),
    "secret": ("ask", "reads, changes or spreads a secret"),
    "search": ("ask", "may take in a file that deny or ask keeps from being read"),
    "remote-code": ("ask", "runs downloaded code"),
    "delete": ("ask", "deletes more than one file of the workspace"),
    "delete-file": ("ask", "deletes a file in the workspace"),
    "write": ("ask", "writes outside the workspace or into .git"),
    "permissions": ("ask", "makes a file world-writable, or changes access outside the workspace"),
    "git-discard": ("ask", "discards work or history in git"),
    "git-remote": ("ask", "overwrites or deletes history on a remote"),
    "database": ("ask", "destroys data in a database"),
    "infra": ("ask", "destroys or changes infrastructure"),
    "container": ("ask", "removes containers or images"),
    "storage": ("ask", "erases a disk, a partition or a volume"),
    "mirror": ("ask", "deletes files to make one place match another"),
    "http-delete": ("ask", "tells a web service to destroy something"),
    "publish": ("ask", "publishes or withdraws a package"),
    "deploy": ("ask", "deploys, releases or merges a pull request"),
    "production": ("ask", "changes production or another live service"),
    "send": ("ask", "sends mail"),
    "system": ("ask", "stops processes or services, or removes system software"),
    "inline-code": ("ask", "deletes a folder tree from inline code"),
    "destructive": ("ask", "has a destructive subcommand or flag"),
    "mcp": ("ask", "calls a destructive MCP tool"),
    "interactive": ("ask", "waits for typed commands that no hook would see"),
    "dynamic": ("ask", "runs something that cannot be read beforehand"),
}

# The `rules` setting does not reach these.
FIXED_RULES = {
    "deny": ("block", "matches a pattern in the deny setting"),
    "ask": ("ask", "matches a pattern in the ask setting"),
    "protected-branch": ("block", "changes a protected branch"),
    "limit": ("block", "is too large to check"),
    "malformed": ("block", "cannot be checked"),
}


def levels(overrides: dict[str, str]) -> dict[str, str]:
    """Return the level of every rule, given the `rules` setting."""
    for rule, level in overrides.items():
        if rule not in RULES:
            raise ValueError(f"rules: there is no rule {rule!r}. {suggest(rule, list(RULES))}")
        if level not in LEVELS:
            raise ValueError(f"rules: {rule} cannot be {level!r}. {suggest(str(level), list(LEVELS))}")
    return {rule: level for rule, (level, _) in (RULES | FIXED_RULES).items()} | overrides


def suggest(wrong: str, names: list[str]) -> str:
    """Word a hint for a name that is not among `names`."""
    nearest = get_close_matches(wrong.lower(), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(names)}."


@dataclass(frozen=True)
class RuleFinding:
    """One thing that is wrong with a call. It is worded as "[rule] `part` cause (lost). Instead."

    Args:
        rule: The id of the rule that is broken.
        part: The command or the call, as it was written.
        cause: What exactly it does, from a verb on: "drops the table users". By default, the rule's meaning.
        lost: What would be gone: "its rows would be lost".
        instead: A whole sentence that offers a safe way.
        weight: Among findings of one rule, the heaviest is named first.
        waived: It is harmless enough to pass, unless config sets the rule's level.
        leaks: It is about a secret's value, which no entry could single out.
        message: A team's own advice, which replaces ours.
        command: The command that it is about. An `allow` entry is tried on this and on `access`.
        access: The use of a path that it is about.
    """

    rule: str
    part: str
    cause: str = ""
    _: KW_ONLY
    lost: str = ""
    instead: str = ""
    weight: int = 0
    waived: bool = False
    leaks: bool = False
    message: str = ""
    command: Command | None = None
    access: Access | None = None

    @property
    def guessed(self) -> bool:
        """Whether it is about a command that an unknown program may not run at all."""
        return any(subject.guessed for subject in (self.command, self.access) if subject)

    def about(self, command: Command | None, access: Access | None = None) -> RuleFinding:
        """Return a copy that is about this command and access."""
        return replace(self, command=command, access=access)
