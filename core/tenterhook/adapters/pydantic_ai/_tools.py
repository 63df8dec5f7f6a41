"""A Pydantic AI output function, judged as a call. Its result is for the app, and stays as it is."""

import inspect
import json
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    CallToolsNode,
    DeferredToolRequests,
    RunContext,
    ToolApproved,
    ToolDenied,
    ToolReturn,
    WrapperToolset,
)
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunCancelled,
    SkipToolExecution,
    ToolFailed,
    ToolRetryError,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    TextContent,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
    is_multi_modal_content,
)
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from tenterhook import Outcome, ToolError, ToolReply
from tenterhook.adapters._shared import KEPT_CHANGING, MAX_QUESTIONS, Json
from tenterhook.adapters.pydantic_ai._state import Execution, Pauses, RunState
from tenterhook.hosts.frameworks import Call, Passing, Paused, Session

# Between a Pydantic AI tool's typed arguments and results, and the plain data that hooks get.


def plain_arguments(typed: Json, tool: ToolsetTool[Any]) -> Json:
    """The arguments as the tool's schema has them, where a lone model's fields stand for the model."""
    arguments: Json = plain(typed)
    match list(arguments.items()):
        case [(name, dict(fields))] if name not in tool.tool_def.parameters_json_schema.get(
            "properties", arguments
        ):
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
        """The result with the hooks' rewrites and feedback."""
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
    """Providers put such a file before the model as text."""
    kind = media_type.partition(";")[0]
    return kind.startswith("text/") or kind.endswith(("json", "/xml", "yaml", "toml"))


def plain(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


# Each way by which a tool's result or failure reaches a Pydantic AI model, led through the hooks.

Tool = Callable[[Json], Awaitable[Any]]
_SIGNALS = (ApprovalRequired, CallDeferred, RunCancelled, UsageLimitExceeded, UserError)


async def run_tool(
    run: RunState, call: Call, tool: Tool, before: Outcome, execution: Execution | None = None
) -> Any:
    """The tool's result after the hooks. Within an `execution`, an exception goes on as it is."""
    returned: Returned | None = None
    raised: Exception | None = None

    async def attempt(final: Json) -> Any:
        nonlocal returned, raised
        try:
            result = await tool(final)
        except SkipToolExecution as skip:
            result = skip.result
        except _SIGNALS as signal:
            raise Passing(signal) from None
        except Exception as error:
            raised = error
            if isinstance(error, ToolFailed | ModelRetry):
                raise ToolError(error.message) from error
            raise
        returned = Returned(result)
        return returned.response

    reply = await call.run(attempt, before)
    run.note_halt(call)
    if returned is not None and not reply.is_error:
        return returned.after(reply)
    if isinstance(raised, ModelRetry):
        raise ModelRetry(reply.text)
    if execution is None or raised is None or isinstance(raised, ToolFailed | ToolError):
        raise ToolFailed(reply.text)
    execution.failure = call, reply, raised
    raise raised


async def execute(run: RunState, part: ToolCallPart, handler: Tool, arguments: Json) -> Any:
    """`on_tool_execute_error` gets a tool's own exception, so whatever it makes of that meets the hooks."""
    execution = run.executions[part.tool_call_id] = Execution(part)
    try:
        ending = await handler(arguments)
        if execution.failure is None:
            return ending
    except Exception as error:
        if execution.failure is None:
            raise
        ending = error
    finally:
        run.executions.pop(part.tool_call_id, None)
    call, reply, raised = execution.failure
    if ending is raised or reply.before is None:
        raise ToolFailed(reply.text)
    return await run_tool(run, call, _ending_in(ending), reply.before)


async def screen_deferred(
    run: RunState, ctx: RunContext[Any], node: CallToolsNode[Any, Any], request: ModelRequest
) -> None:
    """Results that the app supplied for calls that it ran itself."""
    calls = {
        part.tool_call_id: part
        for part in node.model_response.tool_calls
        if part.tool_call_id in run.deferred or _is_external(ctx, part.tool_name)
    }
    run.deferred.clear()
    if not calls:
        return
    parts, asked = list(request.parts), None
    for index, part in enumerate(parts):
        if isinstance(part, UserPromptPart):  # a `ToolReturn`'s content, which follows the results
            if asked is not None and part.content != node.user_prompt:
                content = await _screened(run, asked, part.content)
                parts[index] = replace(part, content=content if isinstance(content, list) else str(content))
        elif isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_call_id in calls:
            outcome = part.outcome if isinstance(part, ToolReturnPart) else "failed"
            if outcome != "denied":
                asked = calls[part.tool_call_id]
                ending = part.content if outcome == "success" else ToolFailed(str(part.content))
                parts[index] = replace(part, content=await _screened(run, asked, ending))
    request.parts = parts


def _is_external(ctx: RunContext[Any], name: str) -> bool:
    tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
    return name in tools and tools[name].tool_def.kind == "external"


async def _screened(run: RunState, asked: ToolCallPart, ending: object) -> Any:
    arguments, names = asked.args_as_dict(), run.session.guard.names(asked.tool_name)
    call = Call(run.session, asked.tool_name, arguments, asked.tool_call_id)
    has_run = Outcome(tool_name=names.tool, tool_input=names.for_hooks(arguments))
    try:
        result = await run_tool(run, call, _ending_in(ending), has_run)
    except ToolFailed as failure:
        return failure.message
    if not isinstance(result, ToolReturn):
        return result
    value = result.return_value
    return [*(value if isinstance(value, list) else [value]), *(result.content or ())]


def _ending_in(ending: object) -> Tool:
    async def tool(arguments: Json) -> Any:
        if isinstance(ending, Exception):
            raise ending
        return ending

    return tool


# One Pydantic AI tool call, and its way to the person and back.


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    run: RunState
    pauses: Pauses

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        self.run.session.guard.check_names(ctx.tools)
        return await _GuardedCall(self, name, tool_args, ctx, tool).finish()


class _GuardedCall:
    def __init__(
        self, toolset: GuardedToolset, name: str, typed: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> None:
        self._toolset, self._name, self._typed, self._ctx, self._tool = toolset, name, typed, ctx, tool
        self._id, pauses = ctx.tool_call_id or "", toolset.pauses
        self._given = plain_arguments(typed, tool)
        paused = pauses.resume(self._id) if ctx.tool_call_approved else None
        self._paused = paused if paused and paused.name == name else None
        self._original = self._paused.arguments if self._paused else self._given
        self._call = Call(toolset.run.session, name, self._original, self._id)
        self._approved = self._given if ctx.tool_call_approved else None  # what the person said yes to
        if self._paused and self._id not in pauses.edited:
            self._approved = self._call.arguments(self._paused.outcome)
        pauses.edited.discard(self._id)
        toolset.run.deferred.discard(self._id)

    async def finish(self) -> Any:
        """Handlers are asked from here, since the framework would show them the model's arguments."""
        for _ in range(MAX_QUESTIONS):
            outcome = await self._judge()
            signal: ApprovalRequired | CallDeferred
            if outcome.decision == "ask":
                signal = ApprovalRequired({"plugin": outcome.plugin, "reason": outcome.reason})
            else:
                try:
                    return await self._run(outcome)
                except (ApprovalRequired, CallDeferred) as error:
                    signal = error
            if isinstance(signal, CallDeferred):
                self._toolset.run.deferred.add(self._id)
            self._paused, shown = Paused(self._name, self._original, outcome), self._call.arguments(outcome)
            is_ours = outcome.decision == "ask"
            answer = await self._ask_handlers(signal, shown) if is_ours or shown != self._given else None
            if isinstance(answer, ToolApproved):
                self._approved = shown if answer.override_args is None else answer.override_args
            elif answer is not None:
                return await self._answered(outcome, answer)
            elif is_ours and not _can_pause(self._ctx):
                return await self._run(await self._call.settle(outcome, None))
            else:
                self._toolset.pauses.pause(self._id, self._paused, self._given, shown)
                raise signal
        return await self._answered(outcome, ToolDenied(KEPT_CHANGING))

    async def _judge(self) -> Outcome:
        """A settled outcome, or a question that only the framework can put to the person."""
        if self._paused and self._approved == self._call.arguments(self._paused.outcome):
            outcome = self._paused.outcome
        else:
            outcome = await self._call.judge(self._approved)
        if outcome.decision == "ask":
            if self._toolset.run.session.guard.ask is not None:
                return await self._call.settle(outcome, None)
            if self._approved == self._call.arguments(outcome):
                return await self._call.settle(outcome, True)
        return outcome

    async def _ask_handlers(self, signal: ApprovalRequired | CallDeferred, shown: Json) -> Any:
        ctx, parts = self._ctx, [ToolCallPart(self._name, shown, self._id)]
        requests = DeferredToolRequests(
            approvals=parts if isinstance(signal, ApprovalRequired) else [],
            calls=parts if isinstance(signal, CallDeferred) else [],
            metadata={self._id: signal.metadata} if signal.metadata else {},
            validated_args={self._id: shown},
        )
        results = ctx.tool_manager and await ctx.tool_manager.resolve_deferred_tool_calls(requests)
        if not results:
            return None
        self._ctx = replace(ctx, tool_call_approved=True, tool_call_metadata=results.metadata.get(self._id))
        return results.to_tool_call_results().get(self._id)

    async def _answered(self, outcome: Outcome, answer: object) -> object:
        """A refusal, or the result of a call that a handler ran itself."""
        if outcome.decision == "ask":
            await self._call.settle(outcome, False)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _run(self, before: Outcome) -> Any:
        async def tool(final: Json) -> Any:
            typed = await typed_arguments(final, self._typed, self._tool, self._ctx)
            return await self._toolset.wrapped.call_tool(self._name, typed, self._ctx, self._tool)

        run = self._toolset.run
        return await run_tool(run, self._call, tool, before, run.executions.get(self._id))


def _can_pause(ctx: Any) -> bool:
    """Whether the run may end with `DeferredToolRequests`. Nothing public tells of one run's output type."""
    try:
        submitter = ctx._output_submitter  # noqa: SLF001
        return bool(submitter.ctx.deps.output_schema.allows_deferred_tools)
    except AttributeError:
        spec = ctx.agent.output_type
        return DeferredToolRequests in (spec if isinstance(spec, Sequence) else get_args(spec))


# A Pydantic AI output function, judged as a call. Its result is for the app, and stays as it is.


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
