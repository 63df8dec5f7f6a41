"""A Pydantic AI output function, judged as a call. Its result is for the app, and stays as it is."""

import json
import uuid
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.exceptions import ToolRetryError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.output import OutputContext

from tenterhook import Outcome, ToolError, ToolReply
from tenterhook.adapters._pydantic_ai_state import RunState
from tenterhook.adapters._pydantic_ai_values import Returned, invalid_rewrite, plain
from tenterhook.adapters._shared import Json
from tenterhook.hosts.frameworks import Call, Session


class OutputFunctions:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._judged: dict[int, tuple[Call, Outcome]] = {}

    async def judge(self, ctx: RunContext[Any], context: OutputContext, output: Any) -> Any:
        """The function's input. A refusal is a retry, since nothing else leads back to the model."""
        if not context.has_function:
            return output
        session = self._run.session
        if ctx.partial_output:  # a stream calls the function with each piece, and skips those that we refuse
            fields = {**session.fields, "dry_run": True}
            session = Session(session.guard, fields.pop("session_id"), **fields)
        name, argument_names = _signature(ctx, context)
        given, key = _arguments(argument_names, output)
        call_id = context.tool_call.tool_call_id if context.tool_call else str(uuid.uuid4())
        call = Call(session, name, given, call_id)
        outcome = await call.judge()
        if outcome.decision == "ask" and not ctx.partial_output:
            outcome = await call.settle(outcome, None)
        if not ctx.partial_output:
            self._judged[id(context)] = call, outcome
        if outcome.blocked:
            raise ModelRetry(ToolReply(before=outcome).text)
        final = call.arguments(outcome)
        try:
            return output if final == given else _typed(ctx, context, output, final, key)
        except ValidationError as error:
            raise ModelRetry(str(invalid_rewrite(error))) from None

    async def process(self, context: OutputContext, handler: Any, output: Any) -> Any:
        """Call the function, with `judge` just before it, and tell the hooks how that ended."""
        result, raised = None, None
        try:
            result = await handler(output)
        except Exception as error:
            raised = error
        if judged := self._judged.pop(id(context), None):
            await self._report(*judged, result, raised)
        if raised is not None:
            raise raised
        return result

    async def _report(self, call: Call, before: Outcome, result: Any, raised: Exception | None) -> None:
        is_retry = isinstance(raised, ModelRetry | ToolRetryError)

        async def ending(arguments: Json) -> Any:
            if raised is not None:
                raise ToolError(str(raised)) if is_retry else raised
            return Returned(result).response

        reply = await call.run(ending, before)
        self._run.note_halt(call)
        self._run.end_if_halted()
        if is_retry:
            raise ModelRetry(reply.text)


def _signature(ctx: RunContext[Any], context: OutputContext) -> tuple[str, list[str]]:
    """The function's name, and those of its arguments."""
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
    """The arguments as the model wrote them, and the name of a lone one, which comes to us bare."""
    value = plain(output)
    if isinstance(value, dict) and (len(names) != 1 or names[0] in value):
        return value, None
    key = names[0] if names else "value"
    return {key: value}, key


def _typed(ctx: RunContext[Any], context: OutputContext, output: Any, final: Json, key: str | None) -> Any:
    """A rewrite, in the types that the function takes."""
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
