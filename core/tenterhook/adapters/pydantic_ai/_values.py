"""Converts between Pydantic AI's typed arguments and results, and the plain data that hooks get."""

import inspect
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, ToolReturn
from pydantic_ai.messages import BinaryContent, CachePoint, TextContent, is_multi_modal_content
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from tenterhook import ToolError, ToolReply
from tenterhook.adapters._shared import Json


def plain_arguments(typed: Json, tool: ToolsetTool[Any]) -> Json:
    """Return the arguments as the tool's schema has them, where a lone model's fields stand for it."""
    arguments: Json = plain(typed)
    declared = tool.tool_def.parameters_json_schema.get("properties", arguments)
    match list(arguments.items()):
        case [(name, dict(fields))] if name not in declared:
            return fields
    return arguments


async def typed_arguments(final: Json, typed: Json, tool: ToolsetTool[Any], ctx: RunContext[Any]) -> Json:
    """Validate a rewrite, which the framework would not. What it left alone stays the same object."""
    if final == plain_arguments(typed, tool):
        return typed
    kept = {name: value for name, value in typed.items() if name in final and final[name] == plain(value)}
    try:
        valid: Json = tool.args_validator.validate_python({**final, **kept}, context=ctx.validation_context)
    except ValidationError as error:
        raise invalid_rewrite(error) from None
    valid.update(kept)
    if tool.args_validator_func and inspect.isawaitable(check := tool.args_validator_func(ctx, **valid)):
        await check
    return valid


def invalid_rewrite(error: ValidationError) -> ToolError:
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return ToolError(f"The changed arguments are invalid: {'; '.join(problems)}")


class Returned:
    """A tool's result. `response` is all that the model would read of it, less its files."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self._whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
        self._files: list[Any] = []
        self.response = self._without_files(self._whole.return_value)
        if self._whole.content:
            self.response = {"output": self.response, "content": self._without_files(self._whole.content)}

    def after(self, reply: ToolReply) -> Any:
        """Return the result with the hooks' rewrites and feedback."""
        assert reply.after is not None
        value, content = self._whole.return_value, self._whole.content or []
        if reply.after.tool_response != self.response:
            value, content = self._apart(reply.after.tool_response)
        elif not reply.feedback:
            return self._result
        content = [content] if isinstance(content, str) else list(content)
        if isinstance(value, str):
            value = "\n\n".join(filter(None, [value, reply.feedback]))
        elif reply.feedback:
            content.append(reply.feedback)
        if content or self._whole is self._result:
            return replace(self._whole, return_value=value, content=content or None)
        return value

    def _apart(self, rewritten: Any) -> tuple[Any, list[Any]]:
        match rewritten:
            case {"output": value, "content": str() | list() as content} if self._whole.content:
                items = [content] if isinstance(content, str) else content
                return value, [*(str(item) for item in items if item), *self._files]
        return rewritten, self._files

    def _without_files(self, value: Any) -> Any:
        if isinstance(value, BinaryContent) and _is_text(value.media_type):
            return value.data.decode(errors="replace")
        if is_multi_modal_content(value) or isinstance(value, CachePoint):
            self._files.append(value)
            return f"[{value.kind}]"
        if isinstance(value, list | tuple):
            return [self._without_files(item) for item in value]
        if isinstance(value, dict):
            return {str(key): self._without_files(item) for key, item in value.items()}
        return value.content if isinstance(value, TextContent) else plain(value)


def _is_text(media_type: str) -> bool:
    """Say whether providers put such a file before the model as text."""
    kind = media_type.partition(";")[0]
    return kind.startswith("text/") or kind.endswith(("json", "/xml", "yaml", "toml"))


def plain(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")
