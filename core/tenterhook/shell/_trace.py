"""Trace a script's simple commands, through assignments, builtins, functions and wrappers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import takewhile

from tenterhook.shell._builtins import DECLARES, Builtins, is_assignment
from tenterhook.shell._calls import Call, Script
from tenterhook.shell._expand import Expander
from tenterhook.shell._flow import Flow, Result
from tenterhook.shell._guesses import Original, guess
from tenterhook.shell._output import output_of
from tenterhook.shell._parser import parse
from tenterhook.shell._state import State, either
from tenterhook.shell._syntax import MAX_CHARACTERS, Array, LimitError, Node, Word
from tenterhook.shell._values import DOWNLOAD, OUTPUT, REMOTE_HOME, REMOTE_START, UNKNOWN, Value, literal
from tenterhook.shell._variables import Content, Variables
from tenterhook.shell._wrappers import REMOTE, Inner, unwrap

SAME_SHELL = {"eval", "source", "command", "builtin", "time", "noglob", "nocorrect"}
DEFINED = "a function"


def trace(text: str, *, cwd: str, home: str, wrappers: Sequence[str] = (), original: str = "") -> Script:
    """List everything that the script could run or open. Raises LimitError, and nothing else.

    `original` is the text that it was rewritten from.
    """
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"more than {MAX_CHARACTERS:,} characters")
    tracer = _Tracer(wrappers)
    if original.strip() and original != text:
        tracer.original = Original(original, trace(original, cwd=cwd, home=home, wrappers=wrappers).calls)
    if "\0" in text:
        tracer.script.problems.append("it holds a NUL character")
    state = State((cwd,), Variables({"HOME": (home,)}))
    if os.environ.get("TMPDIR", "").startswith("/"):  # the agent's shell shares it with us
        state = state.assign({"TMPDIR": literal(os.environ["TMPDIR"])})
    try:
        with tracer.order.catching():  # traps run after an `exit`
            tracer.run(parse(literal(text), tracer.budget), state, None)
        tracer.run_postponed()
    except RecursionError:
        raise LimitError("more nesting than Python's stack can hold") from None
    return tracer.script


class _Tracer(Flow):
    def __init__(self, wrappers: Sequence[str]) -> None:
        super().__init__()
        self.wrappers = wrappers
        self.original: Original | None = None
        self.guessing = False
        self.functions: dict[str, Node] = {}
        self.uncalled: dict[Node, State] = {}  # by body
        self.builtins = Builtins(self.budget)
        self.wrapper: Call | None = None  # the call whose script is being traced

    def define(self, node: Node, state: State) -> State:
        name, body = node.words[0].source, node.children[0]
        self.functions[name] = body
        self.uncalled[body] = state
        # Kept as a variable is, so that it is forgotten outside its branch or shell.
        self.builtins.set_later[name + "()"] = (DEFINED,)
        return state.assign({name + "()": DEFINED})

    def run_postponed(self) -> None:
        """Traps count, and so do functions that nothing calls."""
        for _ in range(2):  # these may set traps of their own, and a trap may set itself again without end
            traps, self.builtins.traps = self.builtins.traps, []
            for script, state in traps:
                self._run_later(parse(script, self.budget), state)
            while self.uncalled:
                self._run_later(*self.uncalled.popitem())

    def _run_later(self, body: Node, state: State) -> None:
        variables = Variables(self.builtins.set_later | state.variables.all() | {"@": (UNKNOWN,)})
        self.run(body, state.with_variables(variables), None)

    def command(self, node: Node, state: State, stdin: Value | None) -> Result:
        expander = self.expander(state, stdin)
        readings = self.order.alternatives(expander.readings(node.words))
        result, *others = [self._reading(node, expander, stdin) for _ in readings]
        for other in others:
            output = result.output if result.output == other.output else _either_output(result, other)
            result = Result(either(result.ok, other.ok), either(result.failed, other.failed), output)
        return result

    def _reading(self, node: Node, expander: Expander, stdin: Value | None) -> Result:
        """Follow a simple command, with one choice of what its variables hold."""
        state = expander.state
        self.budget.spend(0, 16 * len(node.words))
        assignments = list(takewhile(lambda word: is_assignment(word.source), node.words))
        words: list[Value] = []
        for word in node.words[len(assignments) :]:
            if words and words[0] in DECLARES and is_assignment(word.source):
                words.append(expander.text(word))
            else:
                words += expander.fields(word)
        for word in assignments:
            expander.assign(self._assignment(word, expander))
        assigned = expander.state.assign(expander.defaults)
        if not words:
            return Result(assigned, assigned)
        call = Call(words, node.source, state.assign(expander.defaults), stdin, self.wrapper)
        result = self._call(call, _environment(state, assigned))
        return self._function(call, assigned) if words[0] in self.functions else result

    def _assignment(self, word: Word, expander: Expander) -> dict[str, Content]:
        last = word.parts[-1]
        if isinstance(last, Array) and (name := re.match(r"\w+(?==\()", word.source)):
            return {name[0]: tuple(field for item in last.words for field in expander.fields(item))}
        return self.builtins.assignment(expander.text(word), expander.state)

    def _function(self, call: Call, state: State) -> Result:
        name = call.words[0]
        # With arguments, it may well hand them to the program of the same name.
        call.shadowed = not call.arguments and state.variables[name + "()"] == DEFINED
        body = self.functions.pop(name)  # taken out meanwhile, so recursion ends
        self.uncalled.pop(body, None)
        with self.budget, self.order.catching("return"):
            result = self.run(body, state.assign({"@": tuple(call.words[1:])}), call.stdin)
        self.functions[name] = body
        arguments = {"@": state.variables.possibilities("@")}
        ok, failed = result.ok or call.state, either(call.state, result.failed) or call.state
        return Result(ok.allow(arguments), failed.allow(arguments), result.output)

    def _call(self, call: Call, environment: dict[str, str]) -> Result:
        self.budget.spend(len(call.words) * len(call.state.folders) // 4 + 1)
        call.environment = environment
        self.script.calls.append(call)
        self.order.add(call)
        inners = unwrap(call, self.wrappers, self.budget)
        if not inners and call.words[0] not in self.functions:
            inners = self.original.wrapped_by(call) if self.original else []
            if not inners and not self.guessing:
                self._guess(call, environment)
        results = [self._inner(call, inner, environment) for inner in inners]
        if results and call.program in SAME_SHELL:
            return results[0]
        if results and call.program != "find":
            return Result(call.state, call.state, results[-1].output)
        return self.builtins.run(call) or Result(call.state, call.state, output_of(call, self.budget))

    def _guess(self, call: Call, environment: dict[str, str]) -> None:
        script = self.script
        inners, candidates = guess(call)
        script.candidates += candidates
        calls, openings = len(script.calls), len(script.openings)
        self.guessing = True
        for inner in inners:
            self._inner(call, inner, environment)
        self.guessing = False
        for guessed in script.calls[calls:]:
            guessed.guessed = True
        for opening in script.openings[openings:]:
            opening.guessed = True

    def _inner(self, call: Call, inner: Inner, environment: dict[str, str]) -> Result:
        state = call.state
        if call.program in REMOTE:
            environment = {"HOME": REMOTE_HOME}
            state = State((REMOTE_START,), Variables({"HOME": (REMOTE_HOME,)}), remote=True)
        if inner.folder:
            state = state.enter(inner.folder)
        with self.budget, self.order.catching():
            if isinstance(inner.command, str):
                if call.program not in SAME_SHELL:
                    state = self._new_shell(state, inner.arguments)
                outer, self.wrapper = self.wrapper, call
                result = self.run(parse(inner.command, self.budget), state.assign(environment), inner.stdin)
                self.wrapper = outer
                return result
            assignments = list(takewhile(is_assignment, inner.command))
            words = inner.command[len(assignments) :]
            if not words:
                return Result(state, state)
            environment = environment | _environment(state, self.builtins.assign(state, assignments))
            return self._call(Call(words, call.source, state, inner.stdin, call), environment)

    def _new_shell(self, state: State, arguments: tuple[str, ...]) -> State:
        self.budget.spend(len(self.builtins.exported) // 100)
        inherited = {name: state.variables.possibilities(name) for name in self.builtins.exported}
        return state.with_variables(Variables(inherited | {"@": (arguments or UNKNOWN,)}))


def _environment(state: State, assigned: State) -> dict[str, str]:
    """What `NAME=value command` adds for that command alone."""
    if assigned is state:
        return {}
    return {name: assigned.variables[name] for name in assigned.variables.differences(state.variables)}


def _either_output(first: Result, second: Result) -> Value:
    return Value(DOWNLOAD if DOWNLOAD in first.output + second.output else OUTPUT)
