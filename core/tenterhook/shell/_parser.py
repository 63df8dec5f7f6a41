"""Turn a script's text into nodes."""

from __future__ import annotations

from itertools import groupby, pairwise

from tenterhook.shell._outline import WORD, Outline
from tenterhook.shell._syntax import OPERATORS, Budget, Node, ShellSyntaxError, group


def parse(text: str, budget: Budget) -> Node:
    """Never fails on bad syntax: that part becomes an `unparsed` node."""
    budget.spend(characters=len(text))
    return _read_script(text, 0, False, budget)[0]


def _read_script(text: str, start: int, until_parenthesis: bool, budget: Budget) -> tuple[Node, int]:
    outline = Outline(text, start, budget, _read_script)
    try:
        with budget:
            outline.read(until_parenthesis)
            if _is_flat(outline.symbols):
                return _as_flat(outline), outline.position
            # Loading the grammar costs a hook process more than all the rest of the gate.
            from tenterhook.shell._tree import TreeReader

            return TreeReader(outline).script(), outline.position
    except ShellSyntaxError as error:
        # A shell runs the lines before a syntax error, so they are still judged.
        node = Node("unparsed", [_as_flat(outline)])
        node.problem = str(error)
        return node, outline.position


def _is_flat(symbols: list[str]) -> bool:
    """Whether it is only simple commands with operators between them."""
    return all(
        symbol == WORD or (before == WORD and symbol in OPERATORS)
        for before, symbol in pairwise(["", *symbols])
    ) and symbols[-1:] not in (["&&"], ["||"], ["|"])


def _as_flat(outline: Outline) -> Node:
    """Each run of words is a command. A keyword or a bracket only ends the one before it."""
    items: list[Node | str] = []
    for is_command, run in groupby(range(len(outline.symbols)), outline.originals.__contains__):
        if is_command:
            items.append(command := Node("command"))
            for index in run:
                command.add(outline.originals[index])
        else:
            items += [outline.symbols[index] if outline.symbols[index] in OPERATORS else ";" for index in run]
    return group(items)
