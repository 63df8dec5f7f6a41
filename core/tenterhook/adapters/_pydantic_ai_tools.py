"""One Pydantic AI tool call, and its way to the person and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic_ai import DeferredToolRequests, RunContext, ToolApproved, ToolDenied, WrapperToolset
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunCancelled,
    SkipToolExecution,
    ToolFailed,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import ToolsetTool

from tenterhook import Outcome, ToolError
from tenterhook.adapters._call import KEPT_CHANGING, MAX_QUESTIONS, Call, Json, Passing, halt_reason
from tenterhook.adapters._guard import Session
from tenterhook.adapters._pydantic_ai_pauses import Paused, Pauses
from tenterhook.adapters._pydantic_ai_values import Returned, plain_arguments, typed_arguments


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    session: Session
    pauses: Pauses
    halts: list[str]

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        self.session.guard.check_names(ctx.tools)
        return await _GuardedCall(self, name, tool_args, ctx, tool).finish()


class _GuardedCall:
    def __init__(
        self, toolset: GuardedToolset, name: str, typed: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> None:
        self._toolset, self._name, self._typed, self._ctx, self._tool = toolset, name, typed, ctx, tool
        self._id, pauses = ctx.tool_call_id or "", toolset.pauses
        self._given = plain_arguments(typed, tool)
        paused = pauses.calls.pop(self._id, None) if ctx.tool_call_approved else None
        self._paused = paused if paused and paused.name == name else None
        self._original = self._paused.arguments if self._paused else self._given
        self._call = Call(toolset.session, name, self._original, self._id)
        self._approved = self._given if ctx.tool_call_approved else None  # what the person said yes to
        if self._paused and self._id not in pauses.edited:
            self._approved = self._call.arguments(self._paused.outcome)
        pauses.edited.discard(self._id)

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
                self._toolset.pauses.calls[self._id] = self._paused
                raise signal
        return await self._answered(outcome, ToolDenied(KEPT_CHANGING))

    async def _judge(self) -> Outcome:
        """A settled outcome, or a question that only the framework can put to the person."""
        if self._paused and self._approved == self._call.arguments(self._paused.outcome):
            outcome = self._paused.outcome
        else:
            outcome = await self._call.judge(self._approved)
        if outcome.decision == "ask":
            if self._toolset.session.guard.ask is not None:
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
        returned: Returned | None = None
        failure: type[ToolFailed | ModelRetry] = ToolFailed

        async def run(final: Json) -> Any:
            nonlocal returned, failure
            try:
                typed = await typed_arguments(final, self._typed, self._tool, self._ctx)
                result = await self._toolset.wrapped.call_tool(self._name, typed, self._ctx, self._tool)
            except SkipToolExecution as skip:
                result = skip.result
            except (ToolFailed, ModelRetry) as error:
                failure = ModelRetry if isinstance(error, ModelRetry) else ToolFailed
                raise ToolError(error.message) from error
            except (ApprovalRequired, CallDeferred, RunCancelled, UsageLimitExceeded, UserError) as signal:
                raise Passing(signal) from None
            returned = Returned(result)
            return returned.response

        reply = await self._call.run(run, before)
        if reason := halt_reason(reply):
            self._toolset.halts.append(reason)
        if returned is None or reply.is_error:
            raise failure(reply.text)
        return returned.after(reply)


def _can_pause(ctx: Any) -> bool:
    """Whether the run may end with `DeferredToolRequests`. Nothing public tells of one run's output type."""
    try:
        return bool(ctx._output_submitter.ctx.deps.output_schema.allows_deferred_tools)
    except AttributeError:
        spec = ctx.agent.output_type
        return DeferredToolRequests in (spec if isinstance(spec, Sequence) else get_args(spec))
