"""Follow every path through a script's control flow, carrying the shell's state along."""

from __future__ import annotations

from tenterhook.shell._calls import Opening, Script
from tenterhook.shell._expand import Expander
from tenterhook.shell._state import State, either
from tenterhook.shell._syntax import Budget, Node, Substitution
from tenterhook.shell._values import OUTPUT, UNKNOWN, Value

NOTHING = Value("")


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

    def command(self, node: Node, state: State, stdin: Value | None) -> Result:
        raise NotImplementedError

    def define(self, node: Node, state: State) -> State:
        raise NotImplementedError

    def run(self, node: Node, state: State, stdin: Value | None) -> Result:
        self.budget.spend(0, 16)
        if not node.redirects:
            return self._dispatch(node, state, stdin)
        expander, opened = self.expander(state, stdin), []
        for redirect in node.redirects:
            if redirect.operator.startswith("<<"):
                stdin = Value(expander.text(redirect.target))
                continue
            for path in expander.fields(redirect.target):
                if redirect.operator == "<" and redirect.descriptor in ("", "0"):
                    stdin = path.content
                if not (redirect.operator.endswith("&") and (path.isdigit() or path == "-")):
                    opened.append((redirect, path))
        self.budget.spend(len(opened) * len(state.folders) // 4)
        result = self._dispatch(node, state, stdin)
        for redirect, path in opened:
            content = result.output if redirect.descriptor in ("", "1") else OUTPUT
            self.script.openings.append(Opening(redirect.operator, path, redirect.source, state, content))
        return result

    def expander(self, state: State, stdin: Value | None) -> Expander:
        def run(substitution: Substitution) -> Value:
            with self.budget:
                return self.run(
                    substitution.body, state, Value(OUTPUT) if substitution.sign == ">" else stdin
                ).output

        return Expander(state, self.budget, run)

    def _dispatch(self, node: Node, state: State, stdin: Value | None) -> Result:
        match node.kind:
            case "command":
                return self.command(node, state, stdin)
            case "chain":
                return self._chain(node, state, stdin)
            case "pipeline":
                for stage in node.children:
                    output = self.run(stage, state, stdin).output
                    stdin = Value(output)
                    stdin.piped, stdin.found = True, output.found
                return Result(state, state, stdin or NOTHING)
            case "subshell":
                return Result(state, state, self._sequence(node, state, stdin).output)
            case "not":
                result = self._sequence(node, state, stdin)
                return Result(result.failed, result.ok, result.output)
            case "function":
                state = self.define(node, state)
                return Result(state, state)
            case "if" | "loop" | "case":
                outputs: list[Value] = []
                walk = {"if": self._if, "loop": self._loop, "case": self._case}[node.kind]
                with self.budget:
                    after = walk(node, state, stdin, outputs)
                return Result(after, after, self._joined(outputs))
            case "unparsed":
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
            if link.kind == "&&":
                step = self.run(link.children[0], result.ok or state, stdin)
                result = Result(step.ok, either(result.failed, step.failed))
            else:
                step = self.run(link.children[0], result.failed or state, stdin)
                result = Result(either(result.ok, step.ok), step.failed)
            outputs.append(step.output)
        return Result(result.ok, result.failed, self._joined(outputs))

    def _if(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        after = None
        for condition, body in zip(node.children[::2], node.children[1::2], strict=False):
            test = self.run(condition, state, stdin)
            after = either(after, self._branch(body, test.ok or state, stdin, outputs))
            state = test.failed or state
        has_else = len(node.children) % 2
        return either(after, self._branch(node.children[-1], state, stdin, outputs) if has_else else state)

    def _case(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        for word in node.words:
            self.expander(state, stdin).text(word)
        after: State | None = state
        for body in node.children:
            after = either(after, self._branch(body, state, stdin, outputs))
        return after

    def _loop(self, node: Node, state: State, stdin: Value | None, outputs: list[Value]) -> State | None:
        for word in node.words:
            self.expander(state, stdin).text(word)
        state = state.assign({word.source: UNKNOWN for word in node.words[:1]})
        for _ in range(2):  # the second round sees what the first one changed
            test = (
                self.run(node.children[0], state, stdin) if len(node.children) > 1 else Result(state, state)
            )
            looped = self._branch(node.children[-1], test.ok or state, stdin, outputs)
            before, state = state, either(either(state, test.failed), looped) or state
            if state.folders == before.folders and not state.variables.differences(before.variables):
                break
        return state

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
