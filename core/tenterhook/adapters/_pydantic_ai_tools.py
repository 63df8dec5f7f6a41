"""One Pydantic AI tool call, and its way to the person and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic_ai import DeferredToolRequests, RunContext, ToolApproved, ToolDenied, WrapperToolset
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import ToolsetTool

from tenterhook import Outcome
from tenterhook.adapters._pydantic_ai_pauses import Pauses
from tenterhook.adapters._pydantic_ai_results import run_tool
from tenterhook.adapters._pydantic_ai_state import RunState
from tenterhook.adapters._pydantic_ai_values import plain_arguments, typed_arguments
from tenterhook.adapters._shared import KEPT_CHANGING, MAX_QUESTIONS, Json
from tenterhook.hosts.frameworks import Call, Paused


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
