"""One line of the table of known commands."""

from __future__ import annotations

from collections.abc import Callable

from tenterhook.shell import Command

from ..finding import Finding

MOST_NAMED = 5


class Row:
    """`words` are the program and its leading operands: `a|b` is either, and `delete*` is a prefix.

    In `cause`, `{}` stands for the operands that follow those, and `{all}` for every operand. Each of
    `flags` must be given, and none of `unless`. `anywhere` is an operand in any position. `lost` and
    `instead` are as in a Finding.
    """

    def __init__(
        self,
        rule: str,
        words: str,
        cause: str,
        *,
        flags: str = "",
        unless: str = "",
        anywhere: str = "",
        when: Callable[[Command], bool] | None = None,
        lost: str = "",
        instead: str = "",
    ) -> None:
        programs, *self._operands = words.split()
        self.programs = programs.split("|")
        self._rule = rule
        self._cause = cause
        self._flags = flags.split()
        self._unless = unless
        self._anywhere = anywhere
        self._when = when
        self._lost = lost
        self._instead = instead

    def matches(self, command: Command) -> bool:
        operands = command.operands
        return (
            len(operands) >= len(self._operands)
            and all(map(_is_one_of, operands, self._operands))
            and all(command.has(*flags.split("|")) for flags in self._flags)
            and not command.has(*self._unless.split("|"))
            and (not self._anywhere or any(_is_one_of(operand, self._anywhere) for operand in operands))
            and (self._when is None or self._when(command))
        )

    def finding(self, command: Command) -> Finding:
        targets = command.operands[len(self._operands) :]
        named = ", ".join(targets[:MOST_NAMED]) + (" and more" if targets[MOST_NAMED:] else "")
        cause = self._cause.format(named or "what it selects", all=" ".join(command.operands))
        return Finding(self._rule, command.source, cause, lost=self._lost, instead=self._instead)


def _is_one_of(word: str, choices: str) -> bool:
    return any(word.startswith(each[:-1]) if each[-1] == "*" else word == each for each in choices.split("|"))
