"""Hooks for Pydantic AI agents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from tenterhook import Hooks, Stop, TenterhookError
from tenterhook.adapters._guard import Guard, Options, Session, needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import AbstractToolset, DeferredToolRequests, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import AgentRunError
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextContent, ToolReturnPart, UserPromptPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_graph import End

    from tenterhook.adapters._pydantic_ai_pauses import Pauses
    from tenterhook.adapters._pydantic_ai_tools import GuardedToolset

__all__ = ["capability"]


def capability(hooks: Hooks, **options: Unpack[Options]) -> AbstractCapability[Any]:
    """Put this in `Agent(capabilities=[...])`. It goes nearest the tools, wherever it is listed."""
    return Tenterhook(Guard(hooks, "pydantic-ai", options))


class StoppedError(AgentRunError, TenterhookError):
    """A plugin rejected the prompt or ended the turn, so the run has no output of the type it promised."""


class Tenterhook(AbstractCapability[Any]):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return Run(Session(self._guard, session_id=ctx.conversation_id))


class Run(Tenterhook):
    """The capability for one run, so that concurrent runs share nothing."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.guard)
        self._session, self._pauses = session, Pauses(session)
        self._halts: list[str] = []

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Even the innermost wrap_tool_execute runs before other capabilities rewrite the arguments.
        return GuardedToolset(toolset, self._session, self._pauses, self._halts)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await self._pauses.load(ctx.messages)
        prompt = _prompt(ctx)
        if prompt is not None:
            self._pauses.continued = False
        is_new = not any(isinstance(message, ModelResponse) for message in ctx.messages)
        rejection, context = await self._session.begin(prompt, is_new=is_new)
        if rejection is not None:
            raise StoppedError(rejection)
        if context:
            ctx.enqueue("\n\n".join(context))

    async def before_tool_execute(self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any) -> Any:
        if ctx.tool_call_approved:
            self._pauses.note_edit(ctx, call)
        return args

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._pauses.close()
        if self._halts:
            raise StoppedError(self._halts[0])
        return request_context

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if not isinstance(result, End):
            return result
        if isinstance(result.data.output, DeferredToolRequests):
            return End(replace(result.data, output=await self._pauses.save(result.data.output)))
        await self._pauses.close()
        if not self._halts and not ctx.pending_messages:
            await self._stop(ctx)
        return result

    async def _stop(self, ctx: RunContext[Any]) -> None:
        replies = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        outcome = await self._session.fire(
            Stop,
            stop_hook_active=self._pauses.continued,
            last_assistant_message=next((reply.text for reply in replies), None),
            messages=list(ctx.messages),
        )
        if outcome.blocked:
            self._pauses.continued = True
            ctx.enqueue("\n\n".join([outcome.reason or "", *outcome.context]))


def _prompt(ctx: RunContext[Any]) -> str | None:
    """The text of the run's prompt, and of any that the history ends with, as a chat frontend's does."""
    prompts = [] if ctx.prompt is None else [ctx.prompt]
    for message in reversed(ctx.messages):
        if not isinstance(message, ModelRequest) or any(isinstance(p, ToolReturnPart) for p in message.parts):
            break
        prompts[:0] = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
    return "\n\n".join(text for prompt in prompts for text in _texts(prompt)) if prompts else None


def _texts(prompt: str | Sequence[object]) -> list[str]:
    items = [prompt] if isinstance(prompt, str) else prompt
    texts = (item.content if isinstance(item, TextContent) else item for item in items)
    return [text for text in texts if isinstance(text, str)]
