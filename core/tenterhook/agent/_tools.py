"""The agent's tools: the six built-in ones, and the toolbox that adds plugins' tools and checks their input.

The built-in tools have Claude Code's names, arguments and response fields. The SDK's own toolset is not used:
it is async only, names its arguments differently, and applies a path policy after the hooks have run.
"""

from __future__ import annotations

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry

from tenterhook import ToolError, ToolReply, ToolResult
from tenterhook._loading.config import Config
from tenterhook.agent import _files, _search
from tenterhook.agent._output import Finished, Processes, escape_controls, shorten
from tenterhook.agent._transcript import Json
from tenterhook.shell._expand import expand_braces
from tenterhook.shell._syntax import LimitError

INTERRUPTED = "Interrupted by the user. This call may have partly run."
# Given a Grep's input and the files that it would search, returns those to leave out.
Hide = Callable[[Json, list[str]], set[str]]
_PATHS = ("file_path", "path")


@dataclass(frozen=True)
class AgentLimits:
    """The agent's limits. Each field is a key of the `[agent]` table."""

    max_tokens: int = 32_000
    max_turns: int = 100
    command_timeout: float = 300
    max_output: int = 50_000

    @classmethod
    def of(cls, settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> AgentLimits:
        Config("Agent()", {"agent": overrides})  # checks them as it would a file's
        configured = {field.name: settings[field.name] for field in fields(cls) if field.name in settings}
        return cls(**{**configured, **overrides})


class InterruptedToolError(ToolError):
    """Ctrl-C as a failed call, so that hooks and the model get the output so far. Raise `signal` after."""

    def __init__(self, signal: KeyboardInterrupt, output: str, size: int) -> None:
        message, size = _with_headline(INTERRUPTED, output, size)
        super().__init__(message, error_type="interrupt", output_size=size)
        self.signal = signal


@dataclass(frozen=True)
class Tool:
    """A tool as the model is offered it, and the function that runs it."""

    name: str
    description: str
    input_schema: Json
    call: Callable[[Json], object]


def _arguments(required: Json, optional: Json | None = None) -> Json:
    properties = {**required, **(optional or {})}
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def _text(description: str, minimum: int = 1) -> Json:
    return {"type": "string", "minLength": minimum, "description": description}


def _number(description: str, minimum: int = 0) -> Json:
    return {"type": "integer", "minimum": minimum, "description": description}


def _flag(description: str) -> Json:
    return {"type": "boolean", "description": description}


_FILE = {"file_path": _text("Absolute, or relative to the working directory")}
_ROOT = {"path": _text("Where to search; the working directory by default", 0)}
_BASH = _arguments(
    {"command": _text("The command")},
    {"timeout": _number("In milliseconds", 1), "description": _text("What it does, in a few words", 0)},
)
_READ = _arguments(
    _FILE, {"offset": _number("The first line, from 1"), "limit": _number("How many lines", 1)}
)
_WRITE = _arguments({**_FILE, "content": _text("The whole new text", 0)})
_EDIT = _arguments(
    {**_FILE, "old_string": _text("The exact text to replace"), "new_string": _text("Its replacement", 0)},
    {"replace_all": _flag("Replace every match; otherwise there must be exactly one")},
)
_GLOB = _arguments({"pattern": _text("Such as **/*.py or src/*.{js,ts}")}, _ROOT)
_GREP = _arguments(
    {"pattern": _text("A Python regular expression, matched against each line")},
    {
        **_ROOT,
        "glob": _text("Only files that match this, such as *.py"),
        "output_mode": {
            "type": "string",
            "enum": ["files_with_matches", "content", "count"],
            "default": "files_with_matches",
        },
        "-i": _flag("Ignore case"),
        "-n": _flag("Show line numbers; on by default"),
        "-A": _number("Lines to show after each match"),
        "-B": _number("Lines to show before each match"),
        "-C": _number("Lines to show around each match"),
        "head_limit": _number("At most this many lines of results"),
    },
)


class BuiltinTools:
    """Bash, Read, Write, Edit, Glob and Grep."""

    def __init__(self, cwd: str, limits: AgentLimits, hide: Hide) -> None:
        self._cwd, self._limits, self._hide = cwd, limits, hide
        self._processes = Processes(cwd, limits.max_output)

    def tools(self) -> list[Tool]:
        about_bash = (
            "Run a command with bash. Each starts afresh in the working directory, so `cd` and variables "
            "do not carry over. There is no stdin or terminal. A command is ended after "
            f"{self._limits.command_timeout:g} seconds, or its own shorter timeout. "
            "Background jobs run until the session ends; redirect their output to a file to see it."
        )
        skipped = f"Skips {', '.join(_search.SKIPPED)} unless they are named."
        return [
            Tool("Bash", about_bash, _BASH, self._bash),
            Tool("Read", "Read a text file. A long one comes a page at a time.", _READ, self._read),
            Tool("Write", "Create or replace a file, and any folders it needs.", _WRITE, self._write),
            Tool("Edit", "Replace exact text in a file.", _EDIT, self._edit),
            Tool("Glob", f"List the files whose paths match a pattern. {skipped}", _GLOB, self._glob),
            Tool("Grep", f"Search inside text files. {skipped}", _GREP, self._grep),
        ]

    def close(self) -> None:
        self._processes.close()

    def _bash(self, tool_input: Json) -> ToolResult:
        limit = self._limits.command_timeout
        seconds = min(tool_input.get("timeout", limit * 1000), limit * 1000) / 1000
        output, size, code, _ = self._run(["bash", "-c", "--", tool_input["command"]], seconds)
        if code:
            code = 128 - code if code < 0 else code  # a signal, reported as a shell would
            raise _failure(f"Exit code {code}", output, size, error_type="exit_code", code=code)
        response = {"output": output, "exit_code": 0, "stdout": output, "stderr": "", "interrupted": False}
        return ToolResult(response, output=output, output_size=size)

    def _read(self, tool_input: Json) -> ToolResult:
        return _files.read(self._path(tool_input), tool_input, self._limits.max_output)

    def _write(self, tool_input: Json) -> ToolResult:
        return _files.write(self._path(tool_input), tool_input)

    def _edit(self, tool_input: Json) -> ToolResult:
        return _files.edit(self._path(tool_input), tool_input)

    def _glob(self, tool_input: Json) -> ToolResult:
        output, size, *_ = self._search("glob", tool_input, tool_input["pattern"])
        names = output.splitlines()
        response = {"filenames": names, "numFiles": len(names), "truncated": size > len(output)}
        return ToolResult(response, output=output or "No files found", output_size=size)

    def _grep(self, tool_input: Json) -> ToolResult:
        glob = tool_input.get("glob", "*")
        with NamedTemporaryFile() as listing:
            self._search("files", {**tool_input, "listing": listing.name}, glob)
            files = json.load(listing)
        # The gates have already judged a file that the call names.
        is_named = files == [_files.resolve(self._cwd, tool_input.get("path", ""))]
        hidden = set() if is_named else self._hide(tool_input, files)
        shown = [path for path in files if path not in hidden]
        output, size, *_ = self._search("grep", {**tool_input, "files": shown}, glob)
        mode = tool_input.get("output_mode", "files_with_matches")
        names = output.splitlines() if mode == "files_with_matches" else []
        response = {"mode": mode, "content": output, "filenames": names, "numFiles": len(names)}
        text = output or "No matches found"
        if hidden:
            text = f"{text.rstrip()}\n[Files that the hooks keep from a search: {len(files) - len(shown):,}]"
        return ToolResult(response, output=text, output_size=size and size + len(text) - len(output))

    def _path(self, tool_input: Json) -> Path:
        return Path(_files.resolve(self._cwd, tool_input["file_path"]))

    def _search(self, tool: str, tool_input: Json, glob: str) -> Finished:
        try:
            globs = expand_braces(glob)
        except LimitError:
            raise ToolError("The braces in the pattern stand for too many alternatives.") from None
        path = _files.resolve(self._cwd, tool_input.get("path", ""))
        options = json.dumps({**tool_input, "path": path, "globs": globs}).encode()
        argv = [sys.executable, "-I", "-S", _search.__file__, tool]
        finished = self._run(argv, self._limits.command_timeout, options)
        if finished.exit_code:
            raise _failure("The search failed", finished.output, finished.size)
        return finished

    def _run(self, argv: list[str], seconds: float, stdin: bytes = b"") -> Finished:
        output, size, code, interruption = finished = self._processes.run(argv, seconds, stdin)
        if interruption is not None:
            raise InterruptedToolError(interruption, output, size)
        if code is None:
            raise _failure(f"Command timed out after {seconds:g} s", output, size, error_type="timeout")
        return finished


def _failure(
    headline: str, output: str, size: int, error_type: str = "tool_error", code: int | None = None
) -> ToolError:
    message, size = _with_headline(headline, output, size)
    return ToolError(
        message, error_type=error_type, is_timeout=error_type == "timeout", output_size=size, exit_code=code
    )


def _with_headline(headline: str, output: str, size: int) -> tuple[str, int]:
    """Return the output under a headline, and their size together."""
    message = f"{headline}\n{output}" if output else headline
    return message, size + len(message) - len(output)


class Toolbox:
    """Holds one session's tools, checks their input and fits their results to the model."""

    def __init__(self, cwd: str, limits: AgentLimits, hide: Hide) -> None:
        self._cwd, self._max_output = cwd, limits.max_output
        self._builtins = BuiltinTools(cwd, limits, hide)
        self._tools = {tool.name: tool for tool in self._builtins.tools()}
        self._own = set(self._tools)
        self._validators = {name: _validator(tool.input_schema) for name, tool in self._tools.items()}

    @property
    def specs(self) -> list[Json]:
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in self._tools.values()
        ]

    def extend(self, candidates: Iterable[object], warn: Callable[[str], None]) -> None:
        """Add plugins' tools. A bad one costs only itself."""
        for candidate in candidates:
            try:
                self._add(_adapt(candidate))
            except Exception as error:
                name = getattr(candidate, "name", None) or getattr(candidate, "__name__", repr(candidate))
                cause = str(error).partition("\n")[0]
                warn(f"The tool {name} was left out: {cause}")

    def normalise(self, name: str, tool_input: Json) -> Json:
        """Copy the model's input for the hooks, with paths made absolute as Claude Code's are."""
        copy = dict(tool_input)
        for key in _PATHS if name in self._own else ():
            if isinstance(path := copy.get(key), str) and path and path.isprintable():
                copy[key] = _files.resolve(self._cwd, path)
        return copy

    def validate(self, name: str, tool_input: Json) -> None:
        if name not in self._tools:
            message = f"There is no tool named {name}. The tools are: {', '.join(self._tools)}."
            raise ToolError(message, error_type="unknown_tool")
        if problems := self._problems(name, tool_input):
            raise ToolError(f"Invalid input for {name}: {'; '.join(problems)}", error_type="invalid_input")

    def call(self, name: str, tool_input: Json) -> object:
        """Run a tool. An async one gives an awaitable, which `Hooks.call_tool` awaits."""
        return self._tools[name].call(tool_input)

    def for_model(self, name: str, reply: ToolReply) -> str:
        """Return the text that the model reads. It is shortened last, after every redactor has seen it."""
        output = escape_controls(reply.output)
        if name == "Read" and reply.after and not reply.is_error:
            first = reply.after.tool_response["file"]["startLine"]
            output = _files.first_page(output, first, reply.after.tool_input, self._max_output)
        else:
            output = shorten(output, self._max_output)
        if not output and reply.after and _is_media(reply.after.tool_response):
            output = "[The result is media, which is not shown.]"
        return "\n\n".join(filter(None, (output, reply.feedback)))

    def close(self) -> None:
        self._builtins.close()

    def _add(self, tool: Tool) -> None:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool.name):
            raise ValueError("a name is 1 to 128 letters, digits, underscores or hyphens")
        if tool.name in self._tools:
            raise ValueError("another tool has that name")
        _check_for_api(tool.input_schema)
        validator = _validator(tool.input_schema)
        validator.check_schema(tool.input_schema)
        json.dumps([tool.description, tool.input_schema], ensure_ascii=False, allow_nan=False).encode()
        self._tools[tool.name], self._validators[tool.name] = tool, validator

    def _problems(self, name: str, tool_input: Json) -> list[str]:
        try:
            json.dumps(tool_input, ensure_ascii=False).encode()
            problems = [
                f"{'.'.join(map(str, error.absolute_path))}: {shorten(error.message, 400)}".removeprefix(": ")
                for error in self._validators[name].iter_errors(tool_input)
            ]
        except UnicodeEncodeError:
            return ["it holds a lone surrogate, which is not text"]
        except Exception as error:  # a dangling $ref, or a rewrite that is not JSON
            return [f"it could not be checked: {error}"]
        if name in self._own and not problems:
            keys = ("command", *_PATHS)
            problems = [f"{key} holds a NUL character" for key in keys if "\0" in tool_input.get(key, "")]
        return problems[:5]


def _is_media(response: object) -> bool:
    """Say whether a response without text is a content block of another kind, or a list of them."""
    blocks = response if isinstance(response, list) else [response]
    return any(isinstance(block, dict) and block.get("type", "text") != "text" for block in blocks)


def _check_for_api(schema: Json) -> None:
    """Raise ValueError for a schema over which the API would refuse the whole request."""
    if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
        raise ValueError("its input schema must be an object, with no anyOf, oneOf or allOf at the top")
    try:
        Draft202012Validator.check_schema(schema)  # whatever its $schema says
    except SchemaError as error:
        raise ValueError(
            f"its input schema is not JSON Schema 2020-12: at {error.json_path}, {error.message:.200}"
        ) from None
    for name in schema.get("properties", ()):
        if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name):
            raise ValueError(
                f"the argument {name!r:.80} must be 1 to 64 letters, digits, underscores, dots or hyphens"
            )


def _validator(schema: Json) -> Validator:
    # With an empty registry, a $ref in someone's schema is never fetched from the network.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def _adapt(tool: Any) -> Tool:
    """Turn a plugin's function, or its tool object from the SDK, into a `Tool`."""
    if not hasattr(tool, "input_schema"):
        import anthropic

        if not (inspect.isroutine(tool) and inspect.getdoc(tool)):
            raise TypeError("a tool is a function with a docstring, which tells the model what it is for")
        tool = (
            anthropic.beta_async_tool(tool)
            if inspect.iscoroutinefunction(tool)
            else anthropic.beta_tool(tool)
        )
    return Tool(tool.name, str(tool.description or ""), dict(tool.input_schema), tool.call)
