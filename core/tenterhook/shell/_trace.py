"""Trace a script's simple commands, through assignments, builtins, functions and wrappers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import takewhile

from tenterhook.files import Checkout, canonical, find_checkout
from tenterhook.shell._calls import NEVER, Call, Ends, Opening, Order, Script, Steps
from tenterhook.shell._expand import Expander
from tenterhook.shell._parser import parse, unescape
from tenterhook.shell._syntax import (
    MAX_CHARACTERS,
    Array,
    Budget,
    LimitError,
    Node,
    Redirect,
    Substitution,
    Word,
)
from tenterhook.shell._values import (
    DOWNLOAD,
    OUTPUT,
    PATH_MAX,
    REMOTE_HOME,
    REMOTE_START,
    TEMPORARY,
    UNKNOWN,
    Content,
    Possibilities,
    State,
    Value,
    Variables,
    absolute,
    either,
    few,
    literal,
    pattern,
    unresolved,
)
from tenterhook.shell._wrappers import REMOTE, Inner, Original, guess, unwrap

# Follow every path through a script's control flow, carrying the shell's state along.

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


# Assignments, and the builtins that change what a shell remembers.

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


# What a command prints, where that can be known.

DOWNLOADERS = {"curl", "wget", "fetch", "http"}
PRINTS_A_PATH = {"pwd", "git", "dirname", "basename", "realpath", "readlink"}
SILENT = {"cd", "true", ":", "set", "export", "sleep"}


def output_of(call: Call, budget: Budget) -> Value:
    program, arguments = call.program, call.arguments
    if program == "echo":
        return Value(_echo(arguments))
    if program == "printf" and arguments:
        return Value(_printf(arguments[1:] if arguments[0] == "--" else arguments, budget))
    if program == "mktemp":
        return Value(f"/tmp/{TEMPORARY}\n")
    if (program == "which" and len(arguments) == 1) or (program == "command" and arguments[:-1] == ["-v"]):
        return Value(f"{UNKNOWN}/{arguments[-1]}\n")
    if program in PRINTS_A_PATH and (path := _path_printed(call)):
        return Value(path + "\n")
    if program == "find":
        from tenterhook.shell._wrappers import Find

        output = Value(OUTPUT)
        output.found = tuple(Find(arguments, budget).printed)
        return output
    if call.stdin is not None and (program == "tee" or (program == "cat" and arguments in ([], ["-"]))):
        return call.stdin
    inputs = [call.stdin, *(each.content for each in arguments), *(arguments if program == "cat" else ())]
    if program in DOWNLOADERS or any(DOWNLOAD in text for text in inputs if text):
        return Value(DOWNLOAD)
    return Value("" if program in SILENT else OUTPUT)


def _path_printed(call: Call) -> str | None:
    """The path, if it is the same in each folder that the command may run in."""
    if any(unresolved(argument) or argument.glob for argument in call.arguments):
        return None
    path, *others = {_path_printed_in(folder, call) for folder in call.state.folders}
    return None if others or path is None or unresolved(path) else path


def _path_printed_in(folder: str, call: Call) -> str | None:
    on_this_disk = not call.state.remote and not unresolved(folder)
    arguments: list[str] = list(call.arguments)
    match [call.program, *arguments]:
        case ["pwd"] | ["pwd", "-L"]:
            return folder
        case ["dirname", path]:
            return os.path.dirname(path.rstrip("/") or path) or "."
        case ["basename", path]:
            return os.path.basename(path.rstrip("/")) or path
        case ["pwd", "-P"] if on_this_disk:
            return canonical(folder)
        case ["realpath", path] | ["readlink", "-f", path] if on_this_disk and len(path) < PATH_MAX:
            return canonical(os.path.join(folder, path))
        case ["git", "rev-parse", *question] if on_this_disk:
            return _printed_by_rev_parse(question, folder)
    return None


def _printed_by_rev_parse(question: list[str], folder: str) -> str | None:
    # Outside a repository git prints nothing, and `cd ""` stays where it is.
    checkout = find_checkout(folder) or Checkout(folder, f"{folder}/.git", f"{folder}/.git", linked=False)
    match question:
        case ["--show-toplevel"]:
            return checkout.root
        case ["--git-dir" | "--absolute-git-dir"]:
            return checkout.git_dir
        case ["--git-common-dir"]:
            return checkout.common_dir
        case ["--git-path", path]:
            return absolute(path, checkout.common_dir)  # true of hooks and config, which matter most
    return None


def _echo(arguments: list[Value]) -> str:
    flags = arguments[0] if arguments and arguments[0] in ("-n", "-e", "-E", "-ne", "-en") else ""
    text = " ".join(arguments[bool(flags) :])
    return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(arguments: list[Value], budget: Budget) -> str:
    if not arguments:
        return ""
    literals = re.split(r"%[-+ #.\d]{0,9}[a-zA-Z]", unescape(arguments[0]).replace("%%", "%\0"))
    values, printed = arguments[:0:-1], []
    while True:  # the format is used again until the values run out
        budget.spend(len(literals), len(arguments[0]))
        printed.append(literals[0])
        for text in literals[1:]:
            printed += [values.pop() if values else "", text]
        if not values or len(literals) == 1:
            return "".join(printed).replace("\0", "")


# Trace a script's simple commands, through assignments, builtins, functions and wrappers.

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
