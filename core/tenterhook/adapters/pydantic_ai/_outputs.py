"""Judges a Pydantic AI output function as a call. Its result is for the app, and stays as it is."""

import json
import uuid
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import ModelResponse, ModelRetry, RunContext
from pydantic_ai.output import OutputContext

from tenterhook import ToolReply
from tenterhook.adapters._shared import Json
from tenterhook.adapters.pydantic_ai._values import invalid_rewrite, plain
from tenterhook.hosts.frameworks import Call, Session


async def judge_output(
    session: Session, ctx: RunContext[Any], context: OutputContext, output: Any, judged: dict[int, Call]
) -> Any:
    """Return the function's input. A refusal is a retry, since nothing else leads back to the model."""
    name, argument_names = _signature(ctx, context)
    given, key = _arguments(argument_names, output)
    call_id = context.tool_call.tool_call_id if context.tool_call else str(uuid.uuid4())
    if ctx.partial_output:  # a stream calls the function with each piece, and skips those that we refuse
        fields = {**session.fields, "dry_run": True}
        call = Call(Session(session.guard, fields.pop("session_id"), **fields), name, given, call_id)
        await call.judge()
    else:
        call = judged[id(context)] = Call(session, name, given, call_id)
        await call.begin(can_pause=False)
    if call.verdict and call.verdict.blocked:
        raise ModelRetry(ToolReply(before=call.verdict).text)
    try:
        return output if call.final == given else _typed(ctx, context, output, call.final, key)
    except ValidationError as error:
        raise ModelRetry(str(invalid_rewrite(error))) from None


def _signature(ctx: RunContext[Any], context: OutputContext) -> tuple[str, list[str]]:
    """Return the function's name, and those of its arguments."""
    if context.function_name:
        schema = context.object_def.json_schema if context.object_def else {"properties": ["text"]}
        return context.function_name, list(schema.get("properties", ()))
    # Of several outputs in one schema, only the answer says which it is.
    answer = next(message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
    text = answer.text or ""
    with suppress(ValueError, LookupError, TypeError):
        result = json.JSONDecoder().raw_decode(text, text.index("{"))[0]["result"]
        return str(result["kind"]), list(result["data"])
    raise ModelRetry("Answer with the JSON object alone.")


def _arguments(names: list[str], output: Any) -> tuple[Json, str | None]:
    """Return the arguments as the model wrote them, and the name of a lone one, which comes bare."""
    value = plain(output)
    if isinstance(value, dict) and (len(names) != 1 or names[0] in value):
        return value, None
    key = names[0] if names else "value"
    return {key: value}, key


def _typed(ctx: RunContext[Any], context: OutputContext, output: Any, final: Json, key: str | None) -> Any:
    """Return a rewrite, in the types that the function takes."""
    if key is not None or not isinstance(output, dict):
        kind = context.output_type or type(output)
        return TypeAdapter(kind).validate_python(final if key is None else final.get(key))
    kept = {name: value for name, value in output.items() if name in final and final[name] == plain(value)}
    tools = ctx.tool_manager.tools if ctx.tool_manager else None
    if context.tool_def and tools:
        validator = tools[context.tool_def.name].args_validator
        valid: Json = validator.validate_python({**final, **kept}, context=ctx.validation_context)
        return valid if len(valid) != 1 else next(iter(valid.values()))
    # Outside a tool call the function's validator is out of reach, so only plain values can change.
    changed = {name: value for name, value in final.items() if name not in kept}
    if final.keys() != output.keys() or any(output[name] != plain(output[name]) for name in changed):
        raise ModelRetry("A plugin changed this output in a way that cannot be applied.")
    return {
        **kept,
        **{name: TypeAdapter(type(output[name])).validate_python(changed[name]) for name in changed},
    }
