"""Traces a script's simple commands, through assignments, builtins, functions and wrappers."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile

from tenterhook.files import Checkout, canonical, find_checkout
from tenterhook.shell._expand import Expander
from tenterhook.shell._flow import JUMPS, CommandResult, Flow, Trace
from tenterhook.shell._invocations import Invocation
from tenterhook.shell._syntax import (
    MAX_CHARACTERS,
    Array,
    Budget,
    LimitError,
    Node,
    Word,
    parse_syntax,
    unescape,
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
    ShellState,
    Value,
    Variables,
    absolute,
    as_glob,
    literal,
    merge,
    unresolved,
)
from tenterhook.shell._wrappers import REMOTE_WRAPPERS, Find, InnerCommand, OriginalScript, guess, unwrap

_ASSIGNMENT = r"([A-Za-z_]\w*)(\[[^\]]*\]|)(\+?)="
_DECLARES = {"export", "local", "declare", "typeset", "readonly"}
_OVERWRITES = {"read", "unset", "mapfile", "readarray", "getopts"}

_DOWNLOADERS = {"curl", "wget", "fetch", "http"}
_PRINTS_A_PATH = {"pwd", "git", "dirname", "basename", "realpath", "readlink"}
_SILENT = {"cd", "true", ":", "set", "export", "sleep"}

_SAME_SHELL = {"eval", "source", "command", "builtin", "time", "noglob", "nocorrect"}
_DEFINED = "a function"
_MAX_EXPORTS = 100  # that a command lists


def trace(text: str, *, cwd: str, home: str, wrappers: Sequence[str] = (), original: str = "") -> Trace:
    """List everything that the script could run or open. Raises LimitError, and nothing else.

    `original` is the text that it was rewritten from.
    """
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"more than {MAX_CHARACTERS:,} characters")
    tracer = _Tracer(wrappers)
    if original.strip() and original != text:
        before = trace(original, cwd=cwd, home=home, wrappers=wrappers)
        tracer.original = OriginalScript(original, before.calls)
    if "\0" in text:
        tracer.traced.problems.append("it holds a NUL character")
    state = ShellState((cwd,), Variables({"HOME": (home,)}))
    if os.environ.get("TMPDIR", "").startswith("/"):  # the agent's shell shares it with us
        state = state.assign({"TMPDIR": literal(os.environ["TMPDIR"])})
    try:
        with tracer.order.catching():  # traps run after an `exit`
            tracer.run(parse_syntax(literal(text), tracer.budget), state, None)
        tracer.run_postponed()
    except RecursionError:
        raise LimitError("more nesting than Python's stack can hold") from None
    return tracer.traced


class _Tracer(Flow):
    """Follows each simple command that the flow comes to."""

    def __init__(self, wrappers: Sequence[str]) -> None:
        super().__init__()
        self.wrappers = wrappers
        self.original: OriginalScript | None = None
        self.functions: dict[str, Node] = {}
        self.uncalled: dict[Node, ShellState] = {}  # by body
        self.builtins = _ShellBuiltins(self.budget)
        self.wrapper: Invocation | None = None  # the call whose script is being traced

    def define(self, node: Node, state: ShellState) -> ShellState:
        name, body = node.words[0].source, node.children[0]
        self.functions[name] = body
        self.uncalled[body] = state
        # Kept as a variable is, so that it is forgotten outside its branch or shell.
        self.builtins.set_later[name + "()"] = (_DEFINED,)
        return state.assign({name + "()": _DEFINED})

    def run_postponed(self) -> None:
        """Follow the traps, and the functions that nothing calls."""
        for _ in range(2):  # these may set traps of their own, and a trap may set itself again without end
            traps, self.builtins.traps = self.builtins.traps, []
            for script, state in traps:
                self._run_later(parse_syntax(script, self.budget), state)
            while self.uncalled:
                self._run_later(*self.uncalled.popitem())

    def _run_later(self, body: Node, state: ShellState) -> None:
        variables = Variables(self.builtins.set_later | state.variables.all() | {"@": (UNKNOWN,)})
        with self.in_doubt():
            self.run(body, state.with_variables(variables), None)

    def command(self, node: Node, state: ShellState, stdin: Value | None) -> CommandResult:
        expander = self.expander(state, stdin)
        readings = self.order.alternatives(expander.readings(node.words))
        result, *others = [self._reading(node, expander, stdin) for _ in readings]
        for other in others:
            output = result.output if result.output == other.output else _either_output(result, other)
            result = CommandResult(merge(result.ok, other.ok), merge(result.failed, other.failed), output)
        return result

    def _reading(self, node: Node, expander: Expander, stdin: Value | None) -> CommandResult:
        """Follow a simple command, with one choice of what its variables hold."""
        state = expander.state
        self.budget.spend(0, 16 * len(node.words))
        assignments = list(takewhile(lambda word: _is_assignment(word.source), node.words))
        words: list[Value] = []
        for word in node.words[len(assignments) :]:
            if words and words[0] in _DECLARES and _is_assignment(word.source):
                words.append(expander.text(word))
            else:
                words += expander.fields(word)
        for word in assignments:
            expander.assign(self._assignment(word, expander))
        assigned = expander.state.assign(expander.defaults)
        if not words:
            return CommandResult(assigned, assigned)
        call = Invocation(words, node.source, state.assign(expander.defaults), stdin, self.wrapper)
        result = self._call(call, _environment(state, assigned))
        return self._function(call, assigned) if words[0] in self.functions else result

    def _assignment(self, word: Word, expander: Expander) -> dict[str, Content]:
        last = word.parts[-1]
        if isinstance(last, Array) and (name := re.match(r"\w+(?==\()", word.source)):
            return {name[0]: tuple(field for item in last.words for field in expander.fields(item))}
        return self.builtins.assignment(expander.text(word), expander.state)

    def _function(self, call: Invocation, state: ShellState) -> CommandResult:
        """Follow the body of a function that the script calls."""
        name = call.words[0]
        # With arguments, it may well hand them to the program of the same name.
        call.shadowed = not call.arguments and state.variables[name + "()"] == _DEFINED
        body = self.functions.pop(name)  # taken out meanwhile, so recursion ends
        self.uncalled.pop(body, None)
        with self.budget, self.order.catching("return"):
            result = self.run(body, state.assign({"@": tuple(call.words[1:])}), call.stdin)
        self.functions[name] = body
        arguments = {"@": state.variables.possibilities("@")}
        ok, failed = result.ok or call.state, merge(call.state, result.failed) or call.state
        return CommandResult(ok.assign_any(arguments), failed.assign_any(arguments), result.output)

    def _call(self, call: Invocation, environment: dict[str, str]) -> CommandResult:
        """Record an invocation, and follow what it wraps or what it does to the shell."""
        self.budget.spend(len(call.words) * len(call.state.folders) // 4 + 1)
        call.environment, call.exports = environment, self.builtins.exports
        call.guessed, call.certain = self.guessing, self.certain
        if call.program == "printf" and re.search("%[^s%]", "".join(call.arguments[:2])):
            self.doubts += 1  # `_printf` puts each value in as it is
        self.traced.calls.append(call)
        self.order.add(call)
        inners = unwrap(call, self.wrappers, self.budget)
        if not inners and call.words[0] not in self.functions:
            inners = self.original.wrapped_by(call) if self.original else []
            if not inners and not self.guessing:
                self._guess(call, environment)
        results = [self._inner(call, inner, environment) for inner in inners]
        if results and call.program in _SAME_SHELL:
            return results[0]
        if results and call.program != "find":
            return CommandResult(call.state, call.state, results[-1].output)
        return self.builtins.run(call) or CommandResult(call.state, call.state, _output_of(call, self.budget))

    def _guess(self, call: Invocation, environment: dict[str, str]) -> None:
        """Follow the commands that an unknown program may run."""
        inners, candidates = guess(call)
        self.traced.candidates += candidates
        self.guessing = True
        for inner in inners:
            self._inner(call, inner, environment)
        self.guessing = False

    def _inner(self, call: Invocation, inner: InnerCommand, environment: dict[str, str]) -> CommandResult:
        """Follow a wrapped command, in the shell and the folder that its wrapper gives it."""
        state = call.state
        if call.program in REMOTE_WRAPPERS:
            environment = {"HOME": REMOTE_HOME}
            state = ShellState((REMOTE_START,), Variables({"HOME": (REMOTE_HOME,)}), remote=True)
        if inner.folder:
            state = state.enter(inner.folder)
        with self.budget, self.order.catching():
            if isinstance(inner.command, str):
                if call.program not in _SAME_SHELL:
                    state = self._new_shell(state, inner.arguments)
                outer, self.wrapper = self.wrapper, call
                result = self.run(
                    parse_syntax(inner.command, self.budget), state.assign(environment), inner.stdin
                )
                self.wrapper = outer
                return result
            assignments = list(takewhile(_is_assignment, inner.command))
            words = inner.command[len(assignments) :]
            if not words:
                return CommandResult(state, state)
            environment = environment | _environment(state, self.builtins.assign(state, assignments))
            return self._call(Invocation(words, call.source, state, inner.stdin, call), environment)

    def _new_shell(self, state: ShellState, arguments: tuple[str, ...]) -> ShellState:
        self.budget.spend(len(self.builtins.exported) // 100)
        inherited = {name: state.variables.possibilities(name) for name in self.builtins.exported}
        return state.with_variables(Variables(inherited | {"@": (arguments or UNKNOWN,)}))


def _environment(state: ShellState, assigned: ShellState) -> dict[str, str]:
    """Return what `NAME=value command` adds for that command alone."""
    if assigned is state:
        return {}
    return {name: assigned.variables[name] for name in assigned.variables.differences(state.variables)}


def _either_output(first: CommandResult, second: CommandResult) -> Value:
    return Value(DOWNLOAD if DOWNLOAD in first.output + second.output else OUTPUT)


# Assignments and builtins


def _is_assignment(text: str) -> bool:
    return "=" in text and re.match(_ASSIGNMENT, text) is not None


class _ShellBuiltins:
    """Applies assignments, and the builtins that change what a shell remembers."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.exported = {"HOME", "TMPDIR"}
        self.exports: dict[str, str] = {}  # for `Invocation.exports`, and so never changed in place
        self.traps: list[tuple[str, ShellState]] = []
        # The functions and `mktemp` results that a trap may count on.
        self.set_later: dict[str, Possibilities] = {}

    def run(self, call: Invocation) -> CommandResult | None:
        """Apply a builtin. Return None for a command that changes nothing in the shell."""
        program, state = call.program, call.state
        if program in ("cd", "pushd", "popd"):
            return CommandResult(state.change_folder(program, call.options.operands), state.after_failed_cd())
        if program in JUMPS:
            return CommandResult(None, None)
        if program in _DECLARES:
            if program == "export" or call.options.has("-x"):
                self._export(call)
            state = self.assign(state, call.arguments)
        elif program in _OVERWRITES or (program == "printf" and call.arguments[:1] == ["-v"]):
            state = state.assign({name: UNKNOWN for name in call.arguments if name in state.variables})
        elif program in ("shift", "set"):
            state = state.assign({"@": _arguments_after(call)})
        elif program == "trap" and len(call.options.operands) > 1:
            self.traps.append((call.options.operands[0], state))
        else:
            return None
        return CommandResult(state, state)

    def _export(self, call: Invocation) -> None:
        written = dict(re.findall(r"(?<!\S)(\w++)=(\S*)", call.source))
        exports = dict(self.exports)
        for word in call.arguments:
            name = word.partition("=")[0]
            self.exported.add(name)
            if name.isidentifier():  # and so no option
                exports[name] = written.get(name, "") if unresolved(word) else ""
        self.exports = dict(list(exports.items())[-_MAX_EXPORTS:])

    def assign(self, state: ShellState, words: Sequence[Value]) -> ShellState:
        for word in words:
            state = state.assign(self.assignment(word, state))
        return state

    def assignment(self, word: Value, state: ShellState) -> dict[str, Content]:
        """Return the variable that an expanded `name=text` sets. Any other word sets none."""
        match = re.match(_ASSIGNMENT, word)
        if match is None:
            return {}
        name, index, appends = match.groups()
        before = state.variables[name] if appends else ""
        text = UNKNOWN if index else before + word[match.end() :]
        self._budget.spend(0, len(text))
        if TEMPORARY in text:
            self.set_later[name] = (text,)
        return {name: as_glob(text) if word.glob else text}


def _arguments_after(call: Invocation) -> Content:
    """Return what `shift` or `set` leaves in `$@`."""
    if call.program == "set" and call.arguments[:1] == ["--"]:
        return tuple(call.arguments[1:])
    arguments, *others = call.state.variables.possibilities("@")
    if others or isinstance(arguments, str):
        return UNKNOWN
    if call.program == "set":
        return UNKNOWN if call.options.operands else arguments
    drops_one_word = arguments and not call.arguments and not getattr(arguments[0], "glob", False)
    return arguments[1:] if drops_one_word else UNKNOWN


# What a command prints


def _output_of(call: Invocation, budget: Budget) -> Value:
    """Return what a command prints, with a placeholder for what cannot be known."""
    program, arguments = call.program, call.arguments
    if program == "echo":
        return Value(_echo(arguments))
    if program == "printf" and arguments:
        return Value(_printf(arguments[1:] if arguments[0] == "--" else arguments, budget))
    if program == "mktemp":
        return Value(f"/tmp/{TEMPORARY}\n")
    if (program == "which" and len(arguments) == 1) or (program == "command" and arguments[:-1] == ["-v"]):
        return Value(f"{UNKNOWN}/{arguments[-1]}\n")
    if program in _PRINTS_A_PATH and (path := _path_printed(call)):
        return Value(path + "\n")
    if program == "find":
        output = Value(OUTPUT)
        output.found = tuple(Find(arguments, budget).printed)
        return output
    if call.stdin is not None and (program == "tee" or (program == "cat" and arguments in ([], ["-"]))):
        return call.stdin
    inputs = [call.stdin, *(each.content for each in arguments), *(arguments if program == "cat" else ())]
    if program in _DOWNLOADERS or any(DOWNLOAD in text for text in inputs if text):
        return Value(DOWNLOAD)
    return Value("" if program in _SILENT else OUTPUT)


def _path_printed(call: Invocation) -> str | None:
    """Return the path that a command prints, if it is the same in each folder that the command may run in."""
    if any(unresolved(argument) or argument.glob for argument in call.arguments):
        return None
    path, *others = {_path_printed_in(folder, call) for folder in call.state.folders}
    return None if others or path is None or unresolved(path) else path


def _path_printed_in(folder: str, call: Invocation) -> str | None:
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
    flags = ""
    if arguments and arguments[0] in ("-n", "-e", "-E", "-ne", "-en"):
        flags, *arguments = arguments
    text = " ".join(arguments)
    if "e" in flags:
        text = unescape(text)
    return text if "n" in flags else text + "\n"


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
