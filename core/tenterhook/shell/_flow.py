"""Follows every path through a script's control flow, carrying the shell's state along."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from tenterhook.shell._expand import Expander
from tenterhook.shell._invocations import Invocation, Step, Steps
from tenterhook.shell._syntax import Budget, Node, Redirect, Substitution
from tenterhook.shell._values import (
    OUTPUT,
    TEMPORARY,
    UNKNOWN,
    Possibilities,
    ShellState,
    Value,
    as_glob,
    limit_possibilities,
    merge,
    unresolved,
)

# The words that a script may spend on following `for` loops item by item. Further items are unknown.
MAX_LOOP_WORDS = 20_000

JUMPS = ("exit", "return", "break", "continue")
_NOTHING = Value("")
_T = TypeVar("_T")


@dataclass
class Trace:
    """Everything that a script could run or open."""

    calls: list[Invocation] = field(default_factory=list)
    openings: list[Opening] = field(default_factory=list)
    # Guesses at programs that we don't know, but that a pattern may name.
    candidates: list[Invocation] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why some part could not be parsed


class Opening(NamedTuple):
    """A file opened by a redirection."""

    redirect: Redirect
    path: Value
    state: ShellState
    content: str  # what the command would write to it
    guessed: bool
    position: int  # how many calls come before it is written
    certain: bool  # it is written once, with just that content, unless an earlier command fails


class CommandResult(NamedTuple):
    """The state if a command succeeds and if it fails (None if the script ends there), and its output."""

    ok: ShellState | None
    failed: ShellState | None
    output: Value = _NOTHING

    @property
    def state(self) -> ShellState | None:
        return merge(self.failed, self.ok)


class Flow(ABC):
    """Walks the nodes that hold other nodes. Code that can never run is followed all the same."""

    def __init__(self) -> None:
        self.traced = Trace()
        self.budget = Budget()
        self.order = _Order()
        self.guessing = False  # inside a command that an unknown program may not run
        self.certain = True  # outside branches and loops
        self.doubts = 0  # counts the places where an output may not be what it is taken for
        self._loop_words_left = MAX_LOOP_WORDS

    @abstractmethod
    def command(self, node: Node, state: ShellState, stdin: Value | None) -> CommandResult:
        """Follow a simple command."""

    @abstractmethod
    def define(self, node: Node, state: ShellState) -> ShellState:
        """Return the state after a function's definition."""

    def run(self, node: Node, state: ShellState, stdin: Value | None) -> CommandResult:
        """Follow a node, and record the files that its redirections open."""
        self.budget.spend(0, 16)
        self.order.resume(self.order.ends.untested)
        if not node.redirects:
            return self._dispatch(node, state, stdin)
        doubts = self.doubts
        stdin, opened = self._redirect(node.redirects, state, stdin)
        self.budget.spend(len(opened) * len(state.folders) // 4)
        result = self._dispatch(node, state, stdin)
        position, certain = len(self.traced.calls), self.certain and self.doubts == doubts
        for redirect, path in opened:
            content = result.output if redirect.descriptor in ("", "1") else OUTPUT
            opening = Opening(redirect, path, state, content, self.guessing, position, certain)
            self.traced.openings.append(opening)
        if any(">" in redirect.operator for redirect in node.redirects):
            self.doubts += 1  # the output is handed on all the same
        return result

    @contextmanager
    def in_doubt(self) -> Iterator[None]:
        """Mark code that may run any number of times."""
        outer, self.certain = self.certain, False
        self.doubts += 1
        yield
        self.certain = outer

    def expander(self, state: ShellState, stdin: Value | None) -> Expander:
        def run(substitution: Substitution, state: ShellState) -> Value:
            given = Value(OUTPUT) if substitution.sign == ">" else stdin
            with self.budget, self.order.catching():
                return self.run(substitution.body, state, given).output

        return Expander(state, self.budget, run)

    def _redirect(
        self, redirects: list[Redirect], state: ShellState, stdin: Value | None
    ) -> tuple[Value | None, list[tuple[Redirect, Value]]]:
        """Return the command's standard input, and the paths that are opened for it."""
        expander, opened = self.expander(state, stdin), []
        for redirect in redirects:
            target = redirect.target
            if redirect.operator.startswith("<<"):
                texts = {expander.text(target): None for _ in expander.readings([target])}
                stdin = Value("\n".join(texts))
                self.doubts += len(texts) - 1
                continue
            for path in [path for _ in expander.readings([target]) for path in expander.fields(target)]:
                if redirect.operator == "<" and redirect.descriptor in ("", "0"):
                    stdin = path.content
                is_descriptor = redirect.operator.endswith("&") and (path.isdigit() or path == "-")
                if not is_descriptor:
                    opened.append((redirect, path))
        return stdin, opened

    def _dispatch(self, node: Node, state: ShellState, stdin: Value | None) -> CommandResult:
        match node.kind:
            case "command":
                return self.command(node, state, stdin)
            case "chain":
                return self._chain(node, state, stdin)
            case "pipeline":
                doubts = self.doubts
                for stage in node.children:
                    with self.order.catching(), self.in_doubt() if self.doubts > doubts else nullcontext():
                        output = self.run(stage, state, stdin).output
                    stdin = Value(output)
                    stdin.piped, stdin.found = True, output.found
                return CommandResult(state, state, stdin or _NOTHING)
            case "subshell":
                with self.order.catching():
                    return CommandResult(state, state, self._sequence(node, state, stdin).output)
            case "not":
                result = self._sequence(node, state, stdin)
                ends = self.order.ends
                self.order.ends = _Ends(ends.failed, ends.ok, ends.ok)
                return CommandResult(result.failed, result.ok, result.output)
            case "function":
                state = self.define(node, state)
                return CommandResult(state, state)
            case "if" | "while" | "for" | "case":
                outputs: list[Value] = []
                walk = {"if": self._if, "while": self._while, "for": self._for, "case": self._case}[node.kind]
                is_loop = node.kind in ("while", "for")
                with self.budget, self.in_doubt(), self.order.catching("break") if is_loop else nullcontext():
                    after = walk(node, state, stdin, outputs)
                return CommandResult(after, after, self._joined(outputs))
            case "unparsed" if node.problem not in self.traced.problems:
                self.traced.problems.append(node.problem)
        return self._sequence(node, state, stdin)

    def _sequence(self, node: Node, state: ShellState, stdin: Value | None) -> CommandResult:
        result, outputs = CommandResult(state, state), []
        for child in node.children:
            state = result.state or state
            result = self.run(child, state, stdin)
            outputs.append(result.output)
        return CommandResult(result.ok, result.failed, self._joined(outputs))

    def _chain(self, node: Node, state: ShellState, stdin: Value | None) -> CommandResult:
        result = self.run(node.children[0], state, stdin)
        outputs = [result.output]
        for link in node.children[1:]:
            ends = self.order.ends
            if link.kind == "&&":
                self.order.resume(ends.ok)
                skipped = _Ends([], ends.failed, ends.ignored)
                step = self.run(link.children[0], result.ok or state, stdin)
                result = CommandResult(step.ok, merge(result.failed, step.failed))
            else:
                self.order.resume(ends.failed)
                skipped = _Ends(ends.ok, [], [])
                with self.in_doubt():
                    step = self.run(link.children[0], result.failed or state, stdin)
                result = CommandResult(merge(result.ok, step.ok), step.failed)
            self.order.ends = self.order.ends.join(skipped)
            outputs.append(step.output)
        return CommandResult(result.ok, result.failed, self._joined(outputs))

    def _if(
        self, node: Node, state: ShellState, stdin: Value | None, outputs: list[Value]
    ) -> ShellState | None:
        after, ends = None, _NEVER
        for condition, body in zip(node.children[::2], node.children[1::2], strict=False):
            test = self.run(condition, state, stdin)
            tested = self.order.ends
            self.order.resume(tested.ok)
            after = merge(after, self._branch(body, test.ok or state, stdin, outputs))
            ends = ends.join(self.order.ends)
            self.order.resume(tested.failed)
            state = test.failed or state
        has_else = len(node.children) % 2 == 1
        otherwise = self._branch(node.children[-1], state, stdin, outputs) if has_else else state
        after = merge(after, otherwise)
        self.order.ends = self.order.ends.join(ends)
        return after

    def _case(
        self, node: Node, state: ShellState, stdin: Value | None, outputs: list[Value]
    ) -> ShellState | None:
        for word in node.words:
            self.expander(state, stdin).text(word)
        after: ShellState | None = state
        for body in node.children:  # each may be skipped, or with `;&` lead to the next
            skipped = self.order.ends
            after = merge(after, self._branch(body, state, stdin, outputs))
            self.order.ends = self.order.ends.join(skipped)
        return after

    def _while(
        self, node: Node, state: ShellState, stdin: Value | None, outputs: list[Value]
    ) -> ShellState | None:
        condition, body = node.children
        exits: list[Steps] = []

        def one_round(state: ShellState) -> ShellState | None:
            test = self.run(condition, state, stdin)
            exits.append(self.order.ends.failed)
            self.order.resume(self.order.ends.ok)
            with self.order.catching("continue"):
                return merge(test.failed, self._branch(body, test.ok or state, stdin, outputs))

        state = self._repeat(one_round, state)
        self.order.resume(exits)
        return state

    def _for(
        self, node: Node, state: ShellState, stdin: Value | None, outputs: list[Value]
    ) -> ShellState | None:
        name, words, body = node.words[0].source, node.words[1:], node.children[0]
        expander = self.expander(state, stdin)
        items = [item for word in words for _ in expander.readings([word]) for item in expander.fields(word)]
        if any(statement.kind != "command" for statement in body.children):
            # The body may pick among the matches, so `*` does not mean everything.
            items = [_some_of(item) for item in items]

        def one_round(state: ShellState, item: Value) -> ShellState | None:
            with self.order.catching("continue"):
                return self._branch(body, state.assign({name: item}), stdin, outputs)

        for item in items or [Value(UNKNOWN)]:
            if self._loop_words_left <= 0:
                return self._repeat(partial(one_round, item=Value(UNKNOWN)), state.assign({name: UNKNOWN}))
            spent = self.budget.words
            if item.glob or unresolved(item):  # it stands for any number of items
                state = self._repeat(partial(one_round, item=item), state.assign({name: item}))
            else:
                state = merge(state, one_round(state, item)) or state
            self._loop_words_left -= self.budget.words - spent + 1
        return state

    def _repeat(self, one_round: Callable[[ShellState], ShellState | None], state: ShellState) -> ShellState:
        """Return the state after any number of rounds. A second round sees what the first one changed."""
        starts = [self.order.ends.untested]
        self.order.resume(starts)
        after = merge(state, one_round(state)) or state
        changed = after.variables.differences(state.variables)
        if changed or after.folders != state.folders:
            starts.append(self.order.ends.untested)
            # Later rounds could change them to anything.
            after = after.assign_any({name: _or_unknown(after, name) for name in changed})
            after = merge(after, one_round(after)) or after
        starts.append(self.order.ends.untested)  # the end of a round leads back to its start
        self.order.resume(starts)
        return after

    def _branch(
        self, node: Node, state: ShellState, stdin: Value | None, outputs: list[Value]
    ) -> ShellState | None:
        """Follow a body, add what it prints to `outputs`, and return the state however it ends."""
        result = self.run(node, state, stdin)
        outputs.append(result.output)
        return result.state

    def _joined(self, outputs: list[Value]) -> Value:
        outputs = [output for output in outputs if output]
        if len(outputs) == 1:
            return outputs[0]
        self.budget.spend(0, sum(map(len, outputs)))
        return Value("".join(outputs))


def _or_unknown(state: ShellState, name: str) -> Possibilities:
    possibilities = state.variables.possibilities(name)
    return (
        possibilities
        if TEMPORARY in state.variables[name]
        else limit_possibilities([UNKNOWN, *possibilities])
    )


def _some_of(item: Value) -> Value:
    """Turn a last `*` into `?*`, which finds the same files but does not count as the whole folder."""
    folder, slash, name = item.rstrip("/").rpartition("/")
    return as_glob(f"{folder}{slash}?{item[len(folder + slash) :]}") if item.glob and name == "*" else item


# Which commands may run just before which


class _Ends(NamedTuple):
    """The last steps of some code if it succeeds, if it fails, and if it fails with nothing to test that."""

    ok: Steps
    failed: Steps
    ignored: Steps

    @property
    def untested(self) -> Steps:
        return [self.ok, self.ignored]

    def join(self, other: _Ends) -> _Ends:
        return _Ends([self.ok, other.ok], [self.failed, other.failed], [self.ignored, other.ignored])


_NEVER = _Ends([], [], [])


class _Order:
    """Tracks the steps that may have run last. Unlike a shell's state, they carry on past a subshell."""

    def __init__(self) -> None:
        self._jumps: dict[str, _Ends] = dict.fromkeys(JUMPS, _NEVER)
        self.resume((None, "ok"))

    def resume(self, steps: Steps) -> None:
        """Go on from these steps. Code that calls nothing may succeed or fail."""
        self.ends = _Ends(steps, steps, steps)

    def add(self, call: Invocation) -> None:
        """Make the invocation follow the last steps, and take their place."""
        call.previous = self.ends.untested
        self.ends = _Ends((call, "ok"), (call, "failed"), (call, "ignored"))
        if call.program in self._jumps:
            status = "".join(call.arguments)
            fails = call.program in ("exit", "return") and status.isdigit() and status != "0"
            ends = self.ends._replace(ok=[]) if fails else self.ends
            self._jumps[call.program] = self._jumps[call.program].join(ends)
            self.ends = _NEVER

    @contextmanager
    def catching(self, *jumps: str) -> Iterator[None]:
        """Mark code at whose end these builtins arrive, or all four if none is named."""
        outer = {name: self._jumps[name] for name in jumps or self._jumps}
        self._jumps |= dict.fromkeys(outer, _NEVER)
        yield
        for name in outer:
            if self._jumps[name] is not _NEVER:
                self.ends = self.ends.join(self._jumps[name])
        self._jumps |= outer

    def alternatives(self, choices: Iterable[_T]) -> Iterator[_T]:
        """Yield choices of which only one is run, so that each starts from the same place."""
        start, ends = self.ends, _NEVER
        for choice in choices:
            self.ends = start
            yield choice
            ends = ends.join(self.ends)
        self.ends = ends


def flatten_steps(steps: Steps) -> list[Step]:
    """List each of the nested steps once."""
    found, pending, seen = [], [steps], set()
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            found.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            pending += item
    return list(dict.fromkeys(reversed(found)))
