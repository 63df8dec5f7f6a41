"""The capability for one Pydantic AI run, so that concurrent runs share nothing."""

from collections.abc import AsyncIterable
from dataclasses import replace
from typing import Any

from pydantic_ai import AbstractToolset, CallToolsNode, DeferredToolRequests, ModelRequestNode, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import AgentStreamEvent, DeferredToolRequestsEvent, ModelResponse
from pydantic_ai.models import ModelRequestContext
from pydantic_graph import End

from tenterhook.adapters._pydantic_ai_history import restore
from tenterhook.adapters._pydantic_ai_output import OutputFunctions
from tenterhook.adapters._pydantic_ai_pauses import Pauses
from tenterhook.adapters._pydantic_ai_prompts import Prompts
from tenterhook.adapters._pydantic_ai_results import execute, screen_deferred
from tenterhook.adapters._pydantic_ai_state import RunState, as_run_error
from tenterhook.adapters._pydantic_ai_tools import GuardedToolset
from tenterhook.hosts.frameworks import Guard, Session


class Innermost(AbstractCapability[Any]):
    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")


class Run(Innermost):
    def __init__(self, guard: Guard) -> None:
        self._guard, self._state = guard, RunState()
        self._pauses, self._outputs = Pauses(self._state), OutputFunctions(self._state)
        self._prompts: Prompts | None = None
        """Rewritten, and yet to take the place of the originals."""

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Even the innermost wrap_tool_execute runs before other capabilities rewrite the arguments.
        return GuardedToolset(toolset, self._state, self._pauses)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        session = self._state.session = Session(self._guard, ctx.conversation_id or "", context=ctx)
        await self._pauses.load(ctx.messages)
        is_new = not any(isinstance(message, ModelResponse) for message in ctx.messages)
        context = await session.start() if is_new else []
        prompts = Prompts(ctx)
        if prompts.text is not None:
            self._pauses.continued = False
            with as_run_error():
                text, more = await session.submit(prompts.text)
            context += more
            if text != prompts.text:
                prompts.rewrite(text)
                self._prompts = prompts
        if context:
            ctx.enqueue("\n\n".join(context))

    async def before_tool_execute(self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any) -> Any:
        if ctx.tool_call_approved:
            self._pauses.note_edit(ctx, call)
        return args

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        return await execute(self._state, call, handler, args)

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        return await self._outputs.judge(ctx, output_context, output)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        return await self._outputs.process(output_context, handler, output)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        return False  # or every run would stream its model requests

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        async for event in stream:
            if isinstance(event, DeferredToolRequestsEvent):
                event = replace(event, requests=self._pauses.shown(event.requests))
            yield event

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._pauses.close()
        self._state.end_if_halted()
        return request_context

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if isinstance(node, CallToolsNode):
            restore(ctx.messages)
            if isinstance(result, ModelRequestNode):
                await screen_deferred(self._state, ctx, node, result.request)
        if not isinstance(result, End):
            return result
        if isinstance(result.data.output, DeferredToolRequests):
            return End(replace(result.data, output=await self._pauses.save(result.data.output, ctx.messages)))
        await self._pauses.close()
        self._state.end_if_halted()
        if not ctx.pending_messages:
            await self._stop(ctx)
        return result

    async def _stop(self, ctx: RunContext[Any]) -> None:
        replies = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        answer = next((reply.text for reply in replies), None) or ""
        with as_run_error():
            more = await self._state.session.stop(
                answer, continued=self._pauses.continued, messages=list(ctx.messages)
            )
        if more is not None:
            self._pauses.continued = True
            ctx.enqueue(more)
