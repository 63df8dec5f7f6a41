"""Assignments, and the builtins that change what a shell remembers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tenterhook.shell._calls import Call
from tenterhook.shell._flow import Result
from tenterhook.shell._state import State
from tenterhook.shell._syntax import Budget
from tenterhook.shell._values import TEMPORARY, UNKNOWN, Value, pattern
from tenterhook.shell._variables import Content, Possibilities

ASSIGNMENT = r"([A-Za-z_]\w*)(\[[^\]]*\]|)(\+?)="
DECLARES = {"export", "local", "declare", "typeset", "readonly"}
OVERWRITES = {"read", "unset", "mapfile", "readarray", "getopts"}
LEAVES = {"exit", "return", "break", "continue"}


def is_assignment(text: str) -> bool:
    return "=" in text and re.match(ASSIGNMENT, text) is not None


class Builtins:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.exported = {"HOME", "TMPDIR"}
        self.traps: list[tuple[str, State]] = []
        # The functions and `mktemp` results that a trap may count on.
        self.set_later: dict[str, Possibilities] = {}

    def run(self, call: Call) -> Result | None:
        """None for a command that changes nothing in the shell."""
        program, state = call.program, call.state
        if program in ("cd", "pushd", "popd"):
            return Result(state.change_folder(program, call.options.operands), state.after_failed_cd())
        if program in LEAVES:
            return Result(None, None)
        if program in DECLARES:
            if program == "export" or call.options.has("-x"):
                self.exported.update(word.partition("=")[0] for word in call.arguments)
            state = self.assign(state, call.arguments)
        elif program in OVERWRITES or (program == "printf" and call.arguments[:1] == ["-v"]):
            state = state.assign({name: UNKNOWN for name in call.arguments if name in state.variables})
        elif program in ("shift", "set"):
            state = state.assign({"@": _arguments_after(call)})
        elif program == "trap" and len(call.options.operands) > 1:
            self.traps.append((call.options.operands[0], state))
        else:
            return None
        return Result(state, state)

    def assign(self, state: State, words: Sequence[Value]) -> State:
        for word in words:
            state = state.assign(self.assignment(word, state))
        return state

    def assignment(self, word: Value, state: State) -> dict[str, Content]:
        """The variable that an expanded `name=text` sets. Any other word sets none."""
        match = re.match(ASSIGNMENT, word)
        if match is None:
            return {}
        name, index, appends = match.groups()
        before = state.variables[name] if appends else ""
        text = UNKNOWN if index else before + word[match.end() :]
        self._budget.spend(0, len(text))
        if TEMPORARY in text:
            self.set_later[name] = (text,)
        return {name: pattern(text) if word.glob else text}


def _arguments_after(call: Call) -> Content:
    """What `shift` or `set` leaves in `$@`."""
    if call.program == "set" and call.arguments[:1] == ["--"]:
        return tuple(call.arguments[1:])
    arguments, *others = call.state.variables.possibilities("@")
    if others or isinstance(arguments, str):
        return UNKNOWN
    if call.program == "set":
        return UNKNOWN if call.options.operands else arguments
    drops_one_word = arguments and not call.arguments and not getattr(arguments[0], "glob", False)
    return arguments[1:] if drops_one_word else UNKNOWN
