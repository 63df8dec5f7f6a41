"""Trace a script's simple commands, through assignments, builtins, functions and wrappers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tenterhook.shell._calls import Call, Script
from tenterhook.shell._flow import Flow, Result
from tenterhook.shell._output import output_of
from tenterhook.shell._parser import parse
from tenterhook.shell._state import State, Variables, either
from tenterhook.shell._syntax import MAX_CHARACTERS, LimitError, Node
from tenterhook.shell._values import REMOTE_HOME, REMOTE_START, TEMPORARY, UNKNOWN, Value, literal
from tenterhook.shell._wrappers import REMOTE, Inner, unwrap

ASSIGNMENT = r"([A-Za-z_]\w*)(\[[^\]]*\]|)(\+?)="
DECLARES = {"export", "local", "declare", "typeset", "readonly"}
OVERWRITES = {"read", "unset", "mapfile", "readarray", "getopts"}
LEAVES = {"exit", "return", "break", "continue"}
SAME_SHELL = {"eval", "source", "command", "builtin", "time"}
DEFINED = "a function"


def trace(text: str, *, cwd: str, home: str, wrappers: Sequence[str] = ()) -> Script:
    """Everything that the script could run or open. Raises LimitError, and nothing else."""
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"more than {MAX_CHARACTERS:,} characters")
    tracer = _Tracer(wrappers)
    if "\0" in text:
        tracer.script.problems.append("it holds a NUL character")
    tracer.run(parse(literal(text), tracer.budget), State((cwd,), Variables({"HOME": home})), None)
    tracer.run_postponed()
    return tracer.script


class _Tracer(Flow):
    def __init__(self, wrappers: Sequence[str]) -> None:
        super().__init__()
        self.wrappers = wrappers
        self.functions: dict[str, Node] = {}
        self.uncalled: dict[Node, State] = {}  # by body
        self.traps: list[tuple[str, State]] = []
        self.set_later: dict[str, str] = {}  # the functions and `mktemp` results that a trap may count on
        self.exported = {"HOME"}
        self.wrapper: Call | None = None  # the call whose script is being traced

    def define(self, node: Node, state: State) -> State:
        name, body = node.words[0].source, node.children[0]
        self.functions[name] = body
        self.uncalled[body] = state
        # Kept as a variable is, so that it is forgotten outside its branch or shell.
        self.set_later[name + "()"] = DEFINED
        return state.assign({name + "()": DEFINED})

    def run_postponed(self) -> None:
        """Traps count, and so do functions that nothing calls."""
        for _ in range(2):  # these may set traps of their own, and a trap may set itself again without end
            traps, self.traps = self.traps, []
            for script, state in traps:
                self._run_later(parse(script, self.budget), state)
            while self.uncalled:
                self._run_later(*self.uncalled.popitem())

    def _run_later(self, body: Node, state: State) -> None:
        variables = Variables(self.set_later | state.variables.all())
        self.run(body, State(state.folders, variables, state.remote), None)

    def command(self, node: Node, state: State, stdin: Value | None) -> Result:
        expander = self.expander(state, stdin)
        words: list[Value] = []
        assigned = state
        for word in node.words:
            assigns = "=" in word.source and re.match(ASSIGNMENT, word.source)
            if assigns and not words:
                assigned = self._assign(assigned, [self.expander(assigned, stdin).text(word)])
            elif assigns and words[0] in DECLARES:
                words.append(Value(expander.text(word)))
            else:
                words += expander.fields(word)
        if not words:
            return Result(assigned, assigned)
        call = Call(words, node.source, state, stdin, self.wrapper)
        result = self._call(call, self._environment(state, assigned))
        return self._function(call, assigned) if words[0] in self.functions else result

    def _function(self, call: Call, state: State) -> Result:
        name = call.words[0]
        # With arguments, it may well hand them to the program of the same name.
        call.shadowed = not call.arguments and state.variables[name + "()"] == DEFINED
        body = self.functions.pop(name)  # taken out meanwhile, so recursion ends
        self.uncalled.pop(body, None)
        with self.budget:
            result = self.run(body, state, call.stdin)
        self.functions[name] = body
        return Result(result.ok or call.state, either(call.state, result.failed), result.output)

    def _call(self, call: Call, environment: dict[str, str]) -> Result:
        self.budget.spend(len(call.words) * len(call.state.folders) // 4 + 1)
        self.script.calls.append(call)
        results = [
            self._inner(call, inner, environment) for inner in unwrap(call, self.wrappers, self.budget)
        ]
        if results and call.program in SAME_SHELL:
            return results[0]
        if results and call.program != "find":
            return Result(call.state, call.state, results[-1].output)
        return self._builtin(call) or Result(call.state, call.state, output_of(call, self.budget))

    def _inner(self, call: Call, inner: Inner, environment: dict[str, str]) -> Result:
        state = call.state
        if call.program in REMOTE:
            environment = {"HOME": REMOTE_HOME}
            state = State((REMOTE_START,), Variables(environment), remote=True)
        if inner.folder:
            state = state.enter(inner.folder)
        with self.budget:
            if isinstance(inner.command, str):
                if call.program not in SAME_SHELL:
                    self.budget.spend(len(self.exported) // 100)
                    inherited = Variables({name: state.variables[name] for name in self.exported})
                    state = State(state.folders, inherited, state.remote)
                outer, self.wrapper = self.wrapper, call
                result = self.run(parse(inner.command, self.budget), state.assign(environment), inner.stdin)
                self.wrapper = outer
                return result
            start = 0
            while start < len(inner.command) and re.match(ASSIGNMENT, inner.command[start]):
                start += 1
            if start == len(inner.command):
                return Result(state, state)
            environment = environment | self._environment(state, self._assign(state, inner.command[:start]))
            return self._call(Call(inner.command[start:], call.source, state, inner.stdin, call), environment)

    def _builtin(self, call: Call) -> Result | None:
        program, state = call.program, call.state
        if program in ("cd", "pushd", "popd"):
            return Result(state.change_folder(program, call.options.operands), state)
        if program in LEAVES:
            return Result(None, None)
        if program in DECLARES:
            if program == "export" or call.options.has("-x"):
                self.exported.update(word.partition("=")[0] for word in call.arguments)
            state = self._assign(state, call.arguments)
        elif program in OVERWRITES or (program == "printf" and call.arguments[:1] == ["-v"]):
            state = state.assign({name: UNKNOWN for name in call.arguments if name in state.variables})
        elif program == "trap" and len(call.options.operands) > 1:
            self.traps.append((call.options.operands[0], state))
        else:
            return None
        return Result(state, state)

    def _assign(self, state: State, assignments: Sequence[str]) -> State:
        for assignment in assignments:
            if match := re.match(ASSIGNMENT, assignment):
                name, index, appends = match.groups()
                before = state.variables[name] if appends else ""
                value = UNKNOWN if index else before + assignment[match.end() :]
                self.budget.spend(0, len(value))
                if TEMPORARY in value:
                    self.set_later[name] = value
                state = state.assign({name: value})
        return state

    @staticmethod
    def _environment(state: State, assigned: State) -> dict[str, str]:
        """What `NAME=value command` adds for that command alone."""
        return {name: assigned.variables[name] for name in assigned.variables.differences(state.variables)}
