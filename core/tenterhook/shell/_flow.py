"""Follow every path through a script's control flow, carrying the shell's state along."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from tenterhook.shell._calls import Opening, Script, Steps
from tenterhook.shell._expand import Expander
from tenterhook.shell._order import NEVER, Ends, Order
from tenterhook.shell._state import State, either
from tenterhook.shell._syntax import Budget, Node, Redirect, Substitution
from tenterhook.shell._values import OUTPUT, TEMPORARY, UNKNOWN, Value, pattern, unresolved
from tenterhook.shell._variables import Possibilities, few

NOTHING = Value("")
# The words that a script may spend on following `for` loops item by item. Further items are unknown.
LOOP_ALLOWANCE = 20_000


class Result:
    """The state if a command succeeds and if it fails (None if the script ends there), and its output."""

    def __init__(self, ok: State | None, failed: State | None, output: Value = NOTHING) -> None:
        self.ok = ok
        self.failed = failed
        self.output = output

    @property
    def state(self) -> State | None:
        return either(self.failed, self.ok)


class Flow:
    """Handles the nodes that hold other nodes. Code that can never run is followed all the same."""

    def __init__(self) -> None:
        self.script = Script()
        self.budget = Budget()
        self.order = Order()
        self._loop_allowance = LOOP_ALLOWANCE

    def command(self, node: Node, state: State, stdin: Value | None) -> Result:
        raise NotImplementedError

    def define(self, node: Node, state: State) -> State:
        raise NotImplementedError

    def run(self, node: Node, state: State, stdin: Value | None) -> Result:
        self.budget.spend(0, 16)
        self.order.resume(self.order.ends.untested)
        if not node.redirects:
            return self._dispatch(node, state, stdin)
        stdin, opened = self._redirect(node.redirects, state, stdin)
        self.budget.spend(len(opened) * len(state.folders) // 4)
        result = self._dispatch(node, state, stdin)
        for redirect, path in opened:
            content = result.output if redirect.descriptor in ("", "1") else OUTPUT
            self.script.openings.append(Opening(redirect.operator, path, redirect.source, state, content))
        return result

    def expander(self, state: State, stdin: Value | None) -> Expander:
        def run(substitution: Substitution, state: State) -> Value:
            given = Value(OUTPUT) if substitution.sign == ">" else stdin
            with self.budget, self.order.catching():
                return self.run(substitution.body, state, given).output

        return Expander(state, self.budget, run)

    def _redirect(
        self, redirects: list[Redirect], state: State, stdin: Value | None
    ) -> tuple[Value | None, list[tuple[Redirect, Value]]]:
        """The command's standard input, and the paths that are opened for it."""
        expander, opened = self.expander(state, stdin), []
        for redirect in redirects:
            target = redirect.target
            if redirect.operator.startswith("<<"):
                texts = {expander.text(target): None for _ in expander.readings([target])}
                stdin = Value("\n".join(texts))
                continue
            for path in [path for _ in expander.readings([target]) for path in expander.fields(target)]:
                if redirect.operator == "<" and redirect.descriptor in ("", "0"):
                    stdin = path.content
                is_descriptor = redirect.operator.endswith("&") and (path.isdigit() or path == "-")
                if not is_descriptor:
                    opened.append((redirect, path))
        return stdin, opened

    def _dispatch(self, node: Node, state: State, stdin: Value | None) -> Result:
        match node.kind:
            case "command":
                return self.command(node, state, stdin)
            case "chain":
                return self._chain(node, state, stdin)
            case "pipeline":
                for stage in node.children:
                    with self.order.catching():
                        output = self.run(stage, state, stdin).output
                    stdin = Value(output)
                    stdin.piped, stdin.found = True, output.found
                return Result(state, state, stdin or NOTHING)
            case "subshell":
                with self.order.catching():
                    return Result(state, state, self._sequence(node, state, stdin).output)
            case "not":
                result = self._sequence(node, state, stdin)
                ends = self.order.ends
                self.order.ends = Ends(ends.failed, ends.ok, ends.ok)
                return Result(result.failed, result.ok, result.output)
            case "function":
                state = self.define(node, state)
                return Result(state, state)
            case "if" | "while" | "for" | "case":
                outputs: list[Value] = []
                walk = {"if": self._if, "while": self._while, "for": self._for, "case": self._case}[node.kind]
                is_loop = node.kind in ("while", "for")
                with self.budget, self.order.catching("break") if is_loop else nullcontext():
                    after = walk(node, state, stdin, outputs)
                return Result(after, after, self._joined(outputs))
            case "unparsed" if node.problem not in self.script.problems:
                self.script.problems.append(node.problem)
        return self._sequence(node, state, stdin)

    def _sequence(self, node: Node, state: State, stdin: Value | None) -> Result:
        result, outputs = Result(state, state), []
        for child in node.children:
            state = result.state or state
            result = self.run(child, state, stdin)
            outputs.append(result.output)
        return Result(result.ok, result.failed, self._joined(outputs))

    def _chain(self, node: Node, state: State, stdin: Value | None) -> Result:
        result = self.run(node.children[0], state, stdin)
        outputs = [result.output]
        for link in node.children[1:]:
            ends = self.order.ends
            if link.kind == "&&":
                self.order.resume(ends.ok)
                skipped = Ends([], ends.failed, ends.ignored)
                step = self.run(link.children[0], result.ok or state, stdin)
                result = Result(step.ok, either(result.failed, step.failed))
            else:
                self.order.resume(ends.failed)
                skipped = Ends(ends.ok, [], [])
                step = self.run(link.children[0], result.failed or state, stdin)
                result = Result(either(result.ok, step.ok), step.failed)
            self.order.ends = self.order.ends.join(skipped)
            outputs.append(step.output)
        return Result(result.ok, result.failed, self._joined(outputs))

    def _if(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        after, ends = None, NEVER
        for condition, body in zip(node.children[::2], node.children[1::2], strict=False):
            test = self.run(condition, state, stdin)
            tested = self.order.ends
            self.order.resume(tested.ok)
            after = either(after, self._branch(body, test.ok or state, stdin, outputs))
            ends = ends.join(self.order.ends)
            self.order.resume(tested.failed)
            state = test.failed or state
        has_else = len(node.children) % 2
        after = either(after, self._branch(node.children[-1], state, stdin, outputs) if has_else else state)
        self.order.ends = self.order.ends.join(ends)
        return after

    def _case(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        for word in node.words:
            self.expander(state, stdin).text(word)
        after: State | None = state
        for body in node.children:  # each may be skipped, or with `;&` lead to the next
            skipped = self.order.ends
            after = either(after, self._branch(body, state, stdin, outputs))
            self.order.ends = self.order.ends.join(skipped)
        return after

    def _while(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        condition, body = node.children
        exits: list[Steps] = []

        def one_round(state: State) -> State | None:
            test = self.run(condition, state, stdin)
            exits.append(self.order.ends.failed)
            self.order.resume(self.order.ends.ok)
            with self.order.catching("continue"):
                return either(test.failed, self._branch(body, test.ok or state, stdin, outputs))

        state = self._repeat(one_round, state)
        self.order.resume(exits)
        return state

    def _for(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        name, words, body = node.words[0].source, node.words[1:], node.children[0]
        expander = self.expander(state, stdin)
        items = [item for word in words for _ in expander.readings([word]) for item in expander.fields(word)]
        if any(statement.kind != "command" for statement in body.children):
            # The body may pick among the matches, so `*` does not mean everything.
            items = [_some_of(item) for item in items]

        def one_round(state: State, item: Value) -> State | None:
            with self.order.catching("continue"):
                return self._branch(body, state.assign({name: item}), stdin, outputs)

        for item in items or [Value(UNKNOWN)]:
            if self._loop_allowance <= 0:
                return self._repeat(partial(one_round, item=Value(UNKNOWN)), state.assign({name: UNKNOWN}))
            spent = self.budget.words
            if item.glob or unresolved(item):  # it stands for any number of items
                state = self._repeat(partial(one_round, item=item), state.assign({name: item}))
            else:
                state = either(state, one_round(state, item)) or state
            self._loop_allowance -= self.budget.words - spent + 1
        return state

    def _repeat(self, one_round: Callable[[State], State | None], state: State) -> State:
        """The state after any number of rounds. A second round sees what the first one changed."""
        starts = [self.order.ends.untested]
        self.order.resume(starts)
        after = either(state, one_round(state)) or state
        changed = after.variables.differences(state.variables)
        if changed or after.folders != state.folders:
            starts.append(self.order.ends.untested)
            # Later rounds could change them to anything.
            after = after.allow({name: _or_unknown(after, name) for name in changed})
            after = either(after, one_round(after)) or after
        starts.append(self.order.ends.untested)  # the end of a round leads back to its start
        self.order.resume(starts)
        return after

    def _branch(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        result = self.run(node, state, stdin)
        outputs.append(result.output)
        return result.state

    def _joined(self, outputs: list[Value]) -> Value:
        outputs = [output for output in outputs if output]
        if len(outputs) == 1:
            return outputs[0]
        self.budget.spend(0, sum(map(len, outputs)))
        return Value("".join(outputs))


def _or_unknown(state: State, name: str) -> Possibilities:
    possibilities = state.variables.possibilities(name)
    return possibilities if TEMPORARY in state.variables[name] else few([UNKNOWN, *possibilities])


def _some_of(item: Value) -> Value:
    folder, slash, name = item.rstrip("/").rpartition("/")
    return pattern(f"{folder}{slash}?{item[len(folder + slash) :]}") if item.glob and name == "*" else item
