from collections.abc import Sequence
from dataclasses import dataclass

from tenterhook import PreToolUse, hookimpl


@dataclass(frozen=True)
class Rule:
    files: str
    text: str


class EditCheck:
    """Blocks an edit that adds a forbidden text, whichever tool makes it."""

    def __init__(self, rules: Sequence[Rule] = (Rule("*.py", "breakpoint()"),)) -> None:
        self.rules = rules

    @hookimpl
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        for rule in self.rules:
            for change in event.changes(rule.files):
                if any(rule.text in line for line in change.added):
                    return f"Take {rule.text} out of {change.path}."
        return None
