"""Leads a Pydantic AI tool call through the hooks, and to the person and back.

A paused call's verdict goes to the store, since a chat frontend can write the history. The history gets the
arguments that the person is shown, so a process without that store judges those, and never the model's.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic_ai import DeferredToolRequests, RunContext, ToolApproved, ToolDenied, ToolReturn, WrapperToolset
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, SkipToolExecution, ToolFailed
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.toolsets import ToolsetTool

from tenterhook import Outcome, ToolError
from tenterhook.adapters._shared import KEPT_CHANGING, MAX_QUESTIONS, Json
from tenterhook.adapters.pydantic_ai._values import Returned, plain_arguments, typed_arguments
from tenterhook.hosts.frameworks import Call, Passing, Question, Session, StoppedError

Tool = Callable[[Json], Awaitable[Any]]

MARK = "tenterhook"  # in a response's metadata: each paused call's question, and the model's own arguments
FRAMEWORK = "pydantic-ai"  # as who asked, so that with `ask` a yes to its question answers no plugin's


class Calls:
    """The tool calls of one run."""

    session: Session
    halt: StoppedError | None = None

    def __init__(self) -> None:
        self.parts: dict[str, ToolCallPart] = {}
        """Each call as it was written, by the model or in the person's edit."""
        self.pending: dict[str, Call | None] = {}
        """Calls whose results will come from the app, and not through our toolset."""
        self.paused: dict[str, tuple[Question, Json]] = {}
        """What the person is to be shown, and the arguments for the history."""

    async def run(self, call: Call, tool: Tool, call_id: str | None = None) -> Any:
        """Return the tool's result after the hooks. Its exception goes on to the framework."""
        ending: Any = None

        async def attempt(final: Json) -> Any:
            nonlocal ending
            try:
                ending = Returned(await tool(final))
            except SkipToolExecution as skip:
                ending = Returned(skip.result)
            except (ApprovalRequired, CallDeferred) as signal:
                raise Passing(signal) from None
            except (ToolFailed, ModelRetry) as error:
                ending = error
                raise ToolError(error.message) from error
            return ending.response

        reply = await call.run(attempt)
        self.halt = self.halt or call.halt
        if isinstance(ending, Returned):
            return ending.after(reply)
        ending = ending or call.error
        if ending is None or isinstance(ending, ToolError):
            raise ToolFailed(reply.text)
        if not isinstance(ending, ToolFailed | ModelRetry):
            if call_id is not None:
                self.pending[call_id] = call  # the app may yet make a result of the exception
        elif reply.feedback or reply.output != ending.message:
            raise (ModelRetry if isinstance(ending, ModelRetry) else ToolFailed)(reply.text)
        raise ending

    def question(self, history: list[ModelMessage], call_id: str, arguments: Json) -> Question | None:
        """Return what the history says that the person was asked."""
        mark = _marks(history).get(call_id, {})
        if not mark and self.session.guard.ask is None:
            return None
        shown = mark["shown"] if isinstance(mark.get("shown"), dict) else arguments
        asker = mark.get("plugin", FRAMEWORK if self.session.guard.ask else "")
        return Question(shown, str(asker), str(mark.get("reason", "")))

    async def edit(self, call: Call, edited: Json, question: Question) -> Question | None:
        """Resume a call that the person has edited."""
        if self.session.guard.ask is not None:
            return await call.resume(True, Question(edited, FRAMEWORK))
        return await call.resume(edited, Question(edited) if self.session.guard.is_idle else question)

    def pause(self, call_id: str, given: Json, question: Question) -> None:
        """Note a call that waits. What no rewrite touched stays as written: a `SecretStr` shows as stars."""
        shown = question.arguments
        written = self.parts[call_id].args_as_dict() if call_id in self.parts else given
        kept = {name: value for name, value in written.items() if name in shown or name not in given}
        changed = {name: value for name, value in shown.items() if name not in given or value != given[name]}
        self.paused[call_id] = question, {**kept, **changed}

    def shown(self, requests: DeferredToolRequests) -> DeferredToolRequests:
        """Return the requests, with the arguments that would really run."""
        waiting = (part.tool_call_id for part in (*requests.approvals, *requests.calls))
        final = {call_id: self.paused[call_id][0].arguments for call_id in waiting if call_id in self.paused}
        return replace(
            requests,
            approvals=with_arguments(requests.approvals, final),
            calls=with_arguments(requests.calls, final),
            validated_args={**requests.validated_args, **final},
        )

    def write_pauses(self, history: list[ModelMessage]) -> None:
        """Put the paused calls in the history, as the person is shown them."""
        marks: dict[str, Json] = {}
        for call_id, part in open_calls(history).items():
            if call_id in self.paused:
                question = self.paused[call_id][0]
                marks[call_id] = {"args": part.args, "shown": question.arguments}
                if question.plugin:
                    marks[call_id].update(plugin=question.plugin, reason=question.reason)
        if marks:
            _amend(history, {call_id: self.paused[call_id][1] for call_id in marks}, marks)

    async def finish(
        self, ctx: RunContext[Any], response: ModelResponse, request: object, prompt: object
    ) -> None:
        """Show the hooks the refusals and the results that did not come through our toolset."""
        tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
        for asked in response.tool_calls:
            if asked.tool_name in tools and tools[asked.tool_name].tool_def.kind == "external":
                self.pending.setdefault(asked.tool_call_id)
        if self.pending and isinstance(request, ModelRequest):
            await self._screen_results(ctx.messages, response, request, prompt)
        self.pending.clear()
        if marks := _marks(ctx.messages):  # the model reads its own arguments: a rewrite may add a secret
            _amend(ctx.messages, {key: mark["args"] for key, mark in marks.items() if "args" in mark}, {})

    async def _screen_results(
        self, history: list[ModelMessage], response: ModelResponse, request: ModelRequest, prompt: object
    ) -> None:
        asked = {part.tool_call_id: part for part in response.tool_calls if part.tool_call_id in self.pending}
        parts, last = list(request.parts), None
        for index, part in enumerate(parts):
            if isinstance(part, UserPromptPart):  # a `ToolReturn`'s content, which follows the results
                if last is not None and part.content != prompt:
                    content = await self._screened(last, part.content)
                    parts[index] = replace(
                        part, content=content if isinstance(content, list) else str(content)
                    )
            elif isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_call_id in asked:
                call_id, outcome = part.tool_call_id, getattr(part, "outcome", "failed")
                name, arguments = asked[call_id].tool_name, asked[call_id].args_as_dict()
                call = self.pending[call_id] or Call(self.session, name, arguments, call_id)
                if outcome == "denied":
                    await call.resume(False, self.question(history, call_id, arguments))
                    continue
                names = self.session.guard.names(name)
                call.verdict = call.verdict or Outcome(
                    tool_name=names.tool, tool_input=names.for_hooks(arguments)
                )
                last, content = call, await self._screened(call, part.content, outcome != "success")
                parts[index] = replace(part, content=content)
        request.parts = parts

    async def _screened(self, call: Call, content: Any, is_failure: bool = False) -> Any:
        async def tool(final: Json) -> Any:
            if is_failure:
                raise ToolFailed(str(content))
            return content

        try:
            result = await self.run(call, tool)
        except ToolFailed as failure:
            return content if failure.message == str(content) else failure.message
        if not isinstance(result, ToolReturn):
            return result
        value = result.return_value
        return [*(value if isinstance(value, list) else [value]), *(result.content or ())]


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    calls: Calls

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        calls, call_id, given = self.calls, ctx.tool_call_id or "", plain_arguments(tool_args, tool)
        calls.session.guard.check_names(ctx.tools)
        calls.pending.pop(call_id, None)
        call = Call(calls.session, name, given, call_id)
        question = await (self._resume(call, ctx, call_id, given) if ctx.tool_call_approved else call.begin())

        async def run(final: Json) -> Any:
            typed = await typed_arguments(final, tool_args, tool, ctx)
            return await self.wrapped.call_tool(name, typed, ctx, tool)

        for _ in range(MAX_QUESTIONS):
            signal: ApprovalRequired | CallDeferred
            if question is not None:
                signal = ApprovalRequired({"plugin": question.plugin, "reason": question.reason})
            else:
                try:
                    return await calls.run(call, run, call_id)
                except (ApprovalRequired, CallDeferred) as error:
                    signal, question = error, Question(call.final)
                calls.pending[call_id] = call
                if isinstance(signal, ApprovalRequired) and not calls.session.guard.is_idle:
                    await call.keep()
                if call.final == given:
                    raise signal
            answer, ctx = await _ask_handlers(ctx, signal, ToolCallPart(name, question.arguments, call_id))
            if isinstance(answer, ToolApproved):
                calls.pending.pop(call_id, None)
                edit = answer.override_args
                question = await (
                    call.resume(True, question) if edit is None else calls.edit(call, edit, question)
                )
            elif answer is not None:  # a refusal, or the result of a call that the handler ran itself
                if question.plugin:
                    await call.resume(False, question)
                return _unless_exception(answer)
            elif question.plugin and not _can_pause(ctx):
                question = await call.resume(None, question)
            else:
                calls.pending.setdefault(call_id)
                calls.pause(call_id, given, question)
                raise signal
        if question is None:
            return await calls.run(call, run, call_id)
        await call.resume(False, question)
        return ToolDenied(KEPT_CHANGING)

    async def _resume(self, call: Call, ctx: RunContext[Any], call_id: str, given: Json) -> Question | None:
        written, asked = self.calls.parts.get(call_id), open_calls(ctx.messages).get(call_id)
        # By identity, since an edit that undoes a rewrite is equal to the model's own arguments.
        if written and asked and written.args is not asked.args:
            before = asked.args_as_dict()
            question = self.calls.question(ctx.messages, call_id, before) or Question(before)
            return await self.calls.edit(call, given, question)
        return await call.resume(True, self.calls.question(ctx.messages, call_id, given))


def _unless_exception(answer: object) -> object:
    if isinstance(answer, Exception):
        raise answer
    return answer


async def _ask_handlers(
    ctx: RunContext[Any], signal: ApprovalRequired | CallDeferred, shown: ToolCallPart
) -> tuple[Any, RunContext[Any]]:
    """Return a handler's answer, and the context to go on in. The framework would show the model's call."""
    call_id = shown.tool_call_id
    requests = DeferredToolRequests(
        approvals=[shown] if isinstance(signal, ApprovalRequired) else [],
        calls=[shown] if isinstance(signal, CallDeferred) else [],
        metadata={call_id: signal.metadata} if signal.metadata else {},
        validated_args={call_id: shown.args_as_dict()},
    )
    results = ctx.tool_manager and await ctx.tool_manager.resolve_deferred_tool_calls(requests)
    if not results:
        return None, ctx
    answered = replace(ctx, tool_call_approved=True, tool_call_metadata=results.metadata.get(call_id))
    return results.to_tool_call_results().get(call_id), answered


def _can_pause(ctx: Any) -> bool:
    """Say whether the run may end with `DeferredToolRequests`."""
    try:
        submitter = ctx._output_submitter  # noqa: SLF001 - nothing public has one run's output type
        return bool(submitter.ctx.deps.output_schema.allows_deferred_tools)
    except AttributeError:
        spec = ctx.agent.output_type
        return DeferredToolRequests in (spec if isinstance(spec, Sequence) else get_args(spec))


def _marks(history: list[ModelMessage]) -> dict[str, Json]:
    latest = _latest(history)
    marks = latest and (latest[0].metadata or {}).get(MARK)
    if not isinstance(marks, dict):
        return {}
    return {call_id: mark for call_id, mark in marks.items() if isinstance(mark, dict)}


def open_calls(history: list[ModelMessage]) -> dict[str, ToolCallPart]:
    parts = [part for message in _latest(history) for part in message.parts]
    answered = {part.tool_call_id for part in parts if isinstance(part, ToolReturnPart)}
    calls = (part for part in parts if isinstance(part, ToolCallPart))
    return {part.tool_call_id: part for part in calls if part.tool_call_id not in answered}


def with_arguments(parts: Sequence[Any], arguments: dict[str, Any]) -> list[Any]:
    """Return these parts, with other arguments for the calls of these ids."""
    return [
        replace(part, args=arguments[part.tool_call_id])
        if isinstance(part, ToolCallPart) and part.tool_call_id in arguments
        else part
        for part in parts
    ]


def _amend(history: list[ModelMessage], arguments: dict[str, Any], marks: dict[str, Json]) -> None:
    """Replace the last response with a changed copy. The app may hold it in an earlier run's history."""
    response, *later = _latest(history)
    assert isinstance(response, ModelResponse)
    metadata = {key: value for key, value in (response.metadata or {}).items() if key != MARK}
    if marks:
        metadata[MARK] = marks
    parts = with_arguments(response.parts, arguments)
    history[-1 - len(later)] = replace(response, parts=parts, metadata=metadata or None)


def _latest(history: list[ModelMessage]) -> list[ModelMessage]:
    """Return the model's last response and what follows it, or nothing if it has not spoken."""
    places = reversed(range(len(history)))
    return next((history[index:] for index in places if isinstance(history[index], ModelResponse)), [])
