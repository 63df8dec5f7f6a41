"""The tools on offer in one session: collecting them, checking their input, fitting their results."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tenterhook import ToolError
from tenterhook.agent._builtins import Builtins, Hide, Tool
from tenterhook.agent._files import first_page, resolve
from tenterhook.agent._limits import Limits
from tenterhook.agent._output import escape_controls, shorten
from tenterhook.agent._transcript import Json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

    from tenterhook import ToolReply

_PATHS = ("file_path", "path")


class Toolbox:
    def __init__(self, cwd: str, limits: Limits, hide: Hide) -> None:
        self._cwd, self._max_output = cwd, limits.max_output
        self._builtins = Builtins(cwd, limits, hide)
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
                copy[key] = resolve(self._cwd, path)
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
        """The text that the model reads. It is shortened only now, after every redactor has seen it."""
        output = escape_controls(reply.output)
        if name == "Read" and reply.after and not reply.is_error:
            first = reply.after.tool_response["file"]["startLine"]
            output = first_page(output, first, reply.after.tool_input, self._max_output)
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
    """Whether a response that has no text is a content block of another kind, or a list of them."""
    blocks = response if isinstance(response, list) else [response]
    return any(isinstance(block, dict) and block.get("type", "text") != "text" for block in blocks)


def _check_for_api(schema: Json) -> None:
    """Raise ValueError for a schema over which the API would refuse the whole request."""
    from jsonschema import Draft202012Validator, SchemaError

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
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    # With an empty registry, a $ref in someone's schema is never fetched from the network.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def _adapt(tool: Any) -> Tool:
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
