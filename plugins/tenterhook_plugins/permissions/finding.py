"""One thing that is wrong with a call."""

from __future__ import annotations

from tenterhook.shell import Access, Command


class Finding:
    """It is worded as "[rule] `part` cause (lost). Instead."

    Args:
        rule: The id of the rule that is broken.
        part: The command or the call, as it was written.
        cause: What exactly it does, from a verb on: "drops the table users". By default, the rule's meaning.
        lost: What would be gone: "its rows would be lost".
        instead: A whole sentence that offers a safe way.
        weight: Among findings of one rule, the heaviest is named first.
        waived: It is harmless enough to pass, unless config sets the rule's level.
    """

    # What it is about. An `allow` entry is tried on these.
    command: Command | None = None
    access: Access | None = None
    # A team's own advice, which replaces ours.
    message = ""

    def __init__(
        self,
        rule: str,
        part: str,
        cause: str = "",
        *,
        lost: str = "",
        instead: str = "",
        weight: int = 0,
        waived: bool = False,
    ) -> None:
        self.rule = rule
        self.part = part
        self.cause = cause
        self.lost = lost
        self.instead = instead
        self.weight = weight
        self.waived = waived

    @property
    def guessed(self) -> bool:
        """Whether it is about a command that an unknown program may not run at all."""
        return any(subject.guessed for subject in (self.command, self.access) if subject)

    def about(self, command: Command | None, access: Access | None = None) -> Finding:
        self.command, self.access = command, access
        return self
