"""What a `find` command selects, as paths and patterns, and what it runs on them."""

from __future__ import annotations

import re

from tenterhook.shell._syntax import Budget
from tenterhook.shell._values import UNKNOWN, Value, pattern

# A selection is a list of name patterns, or one of these.
EVERYTHING = ["*"]
SOME = ["?*"]

NAME_TESTS = {"-name", "-iname", "-path", "-ipath", "-wholename"}
RUNNERS = {"-exec", "-execdir", "-ok", "-okdir"}
NO_FILTER = {"-a", "-and", "-depth", "-d", "-xdev", "-mount", "-follow", "-prune", "-true", "-daystart"}
PLAIN_TESTS = {"-empty", "-false", "-readable", "-writable", "-executable", "-nouser", "-nogroup", "-quit"}


class Find:
    def __init__(self, arguments: list[Value], budget: Budget) -> None:
        self.commands: list[list[Value]] = []  # `-delete` is an `rm` among them
        self.printed: list[Value] = []
        self._budget = budget
        self._rest = arguments[::-1]
        self._shallow = "-maxdepth" in arguments
        self._roots: list[Value] = []
        while self._rest and re.fullmatch(r"-[HLPEXdsx]*f?|-O\d|--", self._rest[-1]):
            if self._rest.pop().endswith("f") and self._rest:  # BSD's `-f PATH`
                self._roots.append(self._rest.pop())
        while self._rest and not self._rest[-1].startswith(("-", "(", "!")):
            self._roots.append(self._rest.pop())
        selected = self._expression(EVERYTHING)
        self.printed = self.printed or self._paths(selected)

    def _expression(self, outer: list[str]) -> list[str]:
        """Read up to a closing parenthesis; the result covers at least all that the expression is true of."""
        earlier: list[str] = []
        selected, negated = outer, False
        while self._rest and (word := self._rest.pop()) != ")":
            if word in ("-o", "-or", ","):
                earlier, selected = earlier + selected, outer
                self._budget.spend(0, len(earlier))
            elif word in ("!", "-not"):
                negated = not negated
            else:
                test = self._primary(word, selected)
                test, negated = SOME if negated else test, False
                if selected == EVERYTHING or not {"*", "?*"}.intersection(test):
                    selected = test
        return earlier + selected

    def _primary(self, word: str, selected: list[str]) -> list[str]:
        if word == "(":
            with self._budget:
                return self._expression(selected)
        if word == "-delete":
            self.commands.append([Value("rm"), Value("--"), *self._paths(selected)])
        elif word in RUNNERS:
            self.commands.append(substitute(self._command(), "{}", self._paths(selected), self._budget))
            return SOME  # as a test, it may be false
        elif word in ("-print", "-print0"):
            self.printed += self._paths(selected)
        elif word in ("-ls", "-printf"):
            self.printed.append(Value(UNKNOWN))
            if word == "-printf":
                del self._rest[-1:]  # its format
        elif word not in NO_FILTER:
            return self._test(word, self._rest.pop() if self._rest and word not in PLAIN_TESTS else "")
        return EVERYTHING

    def _test(self, test: str, value: str) -> list[str]:
        if test in NAME_TESTS and ".." not in value:
            return [value.removeprefix("./").removeprefix("*/")]
        every_file = test == "-type" and value == "f" and not self._shallow
        return EVERYTHING if every_file or test in ("-mindepth", "-maxdepth") else SOME

    def _command(self) -> list[Value]:
        words: list[Value] = []
        while self._rest and (word := self._rest.pop()) != ";" and not (word == "+" and words[-1:] == ["{}"]):
            words.append(word)
        return words

    def _paths(self, selected: list[str]) -> list[Value]:
        roots = self._roots or [Value(".")]
        self._budget.spend(len(roots) * len(selected))
        if "*" not in selected:
            return [pattern(f"{root}/**/{name}") for root in roots for name in selected]
        paths = [pattern(root) if root.glob else Value(root) for root in roots]
        for path in paths:
            path.deep = True
        return paths


def substitute(words: list[Value], mark: str, paths: list[Value], budget: Budget) -> list[Value]:
    """Put the paths where `find -exec` or `xargs -I` would. Inside a longer word they are unresolved."""
    budget.spend(words.count(Value(mark)) * len(paths))
    result: list[Value] = []
    for word in words:
        result += paths if word == mark else [Value(word.replace(mark, UNKNOWN)) if mark in word else word]
    return result
