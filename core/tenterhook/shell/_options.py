"""Tell a program's flags, option values and operands apart."""

from __future__ import annotations

from collections.abc import Sequence

from tenterhook.shell._valued import ABBREVIATED, VALUED
from tenterhook.shell._values import Value


class Options:
    """`-rf` gives the flags `-r`, `-f` and, for programs that spell long options so, `-rf`.

    With `limit`, everything from that many operands on is an operand, as after a wrapper's own options.
    """

    def __init__(self, program: str, arguments: Sequence[Value], limit: int | None = None) -> None:
        self.flags: set[str] = set()
        self.values: list[tuple[str, Value]] = []
        self.global_values: list[tuple[str, Value]] = []  # those given before the first operand
        self.operands: list[Value] = []
        self.after_dashes: list[Value] = []
        self._valued: list[str] = []
        self._abbreviated: list[str] = []
        self._look_up(program)
        self._rest = list(reversed(arguments))
        while self._rest and len(self.operands) != limit:
            argument = self._rest.pop()
            if argument == "--":
                self.after_dashes = self._rest[::-1]
                break
            if argument.startswith("-") and argument != "-":
                self._option(argument)
                continue
            if not self.operands:
                self.global_values = list(self.values)
            self.operands.append(argument)
            if len(self.operands) < 3:
                self._look_up(" ".join([program, *self.operands]))
        self.operands += reversed(self._rest)

    def has(self, flags: str) -> bool:
        """Whether any of the flags, written `-f|--force`, was given."""
        return not self.flags.isdisjoint(flags.split("|"))

    def get(self, options: str) -> list[Value]:
        names = options.split("|")
        return [value for name, value in self.values if name in names]

    def _look_up(self, command: str) -> None:
        """A subcommand's options take the place of its program's."""
        if command in VALUED:
            self._valued = VALUED[command].split()
        if command in ABBREVIATED:
            self._abbreviated = ABBREVIATED[command].split()

    def _in_full(self, name: str) -> str:
        fitting = [option for option in self._abbreviated if option.startswith(name)]
        return fitting[0] if len(fitting) == 1 else name

    def _option(self, argument: str) -> None:
        name, equals, value = argument.partition("=")
        if name.startswith("--") or name in self._valued:
            self._record(self._in_full(name), value if equals else None)
            return
        if value != "false":
            self.flags.add(name)
        for index, letter in enumerate(name[1:64], start=2):
            flag = "-" + letter
            if flag in self._valued or flag + "?" in self._valued:
                self._record(flag, argument[index:] or None)
                return
            self.flags.add(flag)

    def _record(self, name: str, attached: str | None) -> None:
        if attached != "false":
            self.flags.add(name)
        if attached is not None:
            self.values.append((name, Value(attached)))
        elif name in self._valued and self._rest:
            self.values.append((name, self._rest.pop()))
        elif name + "+" in self._valued:
            del self._rest[-2:]
