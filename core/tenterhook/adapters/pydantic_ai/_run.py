"""The capability for one Pydantic AI run, so that concurrent runs share nothing."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    CallToolsNode,
    DeferredToolRequests,
    ModelRequestNode,
    RunContext,
    UserPromptNode,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import AgentRunError, ModelRetry, ToolFailed, ToolRetryError
from pydantic_ai.messages import (
    AgentStreamEvent,
    DeferredToolRequestsEvent,
    FunctionToolResultEvent,
    ModelResponse,
    TextPart,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_graph import End

from tenterhook import TenterhookError
from tenterhook.adapters._shared import Json
from tenterhook.adapters.pydantic_ai._outputs import judge_output
from tenterhook.adapters.pydantic_ai._prompts import Prompts
from tenterhook.adapters.pydantic_ai._tools import Calls, GuardedToolset, open_calls, with_arguments
from tenterhook.hosts import frameworks
from tenterhook.hosts.frameworks import Call, Guard, Session


class StoppedError(frameworks.StoppedError, AgentRunError):
    """A plugin rejected the prompt or ended the turn, so the run has no output of the type it promised."""


class Innermost(AbstractCapability[Any]):
    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")


class Run(Innermost):
    def __init__(self, guard: Guard) -> None:
        self._guard, self._calls = guard, Calls()
        self._outputs: dict[int, Call] = {}
        self._prompts: Prompts | None = None
        """Set until the rewrites have taken the place of the originals."""
        self._continued = False
        """A stop hook has sent the agent back to work on this prompt."""

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Even the innermost wrap_tool_execute runs before other capabilities rewrite the arguments.
        return GuardedToolset(toolset, self._calls)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        session = self._calls.session = Session(self._guard, ctx.conversation_id or "", context=ctx)
        self._calls.pending.update(dict.fromkeys(open_calls(ctx.messages)))
        is_new = not any(isinstance(message, ModelResponse) for message in ctx.messages)
        context = await session.start() if is_new else []
        prompts = Prompts(session, ctx)
        if prompts.new:
            context += await prompts.submit()
        elif self._calls.pending and self._guard.hooks.implements("stop"):
            with suppress(OSError, TenterhookError):  # the kit reports a store that fails
                async with session.state("paused_calls") as state:
                    self._continued = state.get("continued", False)
        if self._guard.hooks.implements("rewrite_prompt"):
            self._prompts = prompts
        if context:
            ctx.enqueue("\n\n".join(context))

    async def before_tool_execute(self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any) -> Any:
        self._calls.parts[call.tool_call_id] = call
        return args

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if not output_context.has_function:
            return output
        return await judge_output(self._calls.session, ctx, output_context, output, self._outputs)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        """Call an output function, which `handler` has judged first, and tell the hooks how that ended."""
        result, raised = None, None
        try:
            result = await handler(output)
        except Exception as error:
            raised = error

        async def ending(final: Json) -> Any:
            if raised is not None:
                raise ModelRetry(str(raised)) if isinstance(raised, ToolRetryError) else raised
            return result

        if call := self._outputs.pop(id(output_context), None):
            try:
                await self._calls.run(call, ending)
            except Exception as told:
                if isinstance(told, ModelRetry | ToolFailed) and told.message != str(raised):
                    raised = ModelRetry(told.message)
            self._end_if_halted()
        if raised is not None:
            raise raised
        return result

    @property
    def has_wrap_run_event_stream(self) -> bool:
        return False  # or every run would stream its model requests

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        async for event in stream:
            if isinstance(event, DeferredToolRequestsEvent):
                event = replace(event, requests=self._calls.shown(event.requests))
            elif isinstance(event, FunctionToolResultEvent) and (
                call := self._calls.pending.get(event.tool_call_id)
            ):
                text = str(event.part.content)  # made of the tool's exception, and yet to meet the hooks
                if (screened := await call.screen(text)) != text:
                    event = replace(event, part=replace(event.part, content=screened))
            yield event

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._end_if_halted()
        return request_context

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if isinstance(node, CallToolsNode):
            request = result.request if isinstance(result, ModelRequestNode) else ctx.messages[-1]
            await self._calls.finish(ctx, node.model_response, request, node.user_prompt)
        if not isinstance(result, End):
            return result
        if isinstance(result.data.output, DeferredToolRequests):
            self._calls.write_pauses(ctx.messages)
            if self._guard.hooks.implements("stop"):
                with suppress(OSError, TenterhookError):
                    async with self._calls.session.state("paused_calls") as state:
                        state["continued"] = self._continued
            return End(replace(result.data, output=self._calls.shown(result.data.output)))
        self._end_if_halted()
        if not ctx.pending_messages:
            replies = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
            answer = next((reply.text for reply in replies), None) or ""
            more = await self._calls.session.stop(
                answer, continued=self._continued, messages=list(ctx.messages)
            )
            if more is not None:
                self._continued = True
                ctx.enqueue(more)
        return result

    def _end_if_halted(self) -> None:
        if self._calls.halt is not None:
            raise self._calls.halt  # as an `AgentRunError`, it gets the conversation so far


Screen = Callable[[ModelResponse, ModelRequestParameters], Awaitable[ModelResponse]]


class ModelRun(Run):
    """A run whose plugins watch what goes to the model and what comes back."""

    _is_screened = False
    """This attempt's answer has met the hooks already, before its stream was let go."""

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if self._prompts is not None and not isinstance(node, UserPromptNode):
            await self._prompts.apply(ctx.messages, node)
            self._prompts = None
        return node

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._is_screened = False
        await self._calls.session.before_model(request_context.model.model_name)
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _HeldBack(model, self._screen) if self._guard.hooks.implements("rewrite_answer") else None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._is_screened:
            return response
        return await self._screen(response, request_context.model_request_parameters)

    async def _screen(self, response: ModelResponse, parameters: ModelRequestParameters) -> ModelResponse:
        self._is_screened = True
        output_tools = {tool.name for tool in parameters.output_tools}
        calls = (part for part in response.tool_calls if part.tool_name in output_tools)
        given = {part.tool_call_id: part.args_as_dict() for part in calls}
        original, usage = response.text or "", response.usage
        text, pieces = await self._calls.session.after_model(
            response.model_name or "", original, usage.input_tokens, usage.output_tokens, list(given.values())
        )
        parts = list(response.parts)
        if pieces != list(given.values()):
            parts = with_arguments(parts, dict(zip(given, pieces, strict=True)))
        if text != original:
            place = next((index for index, part in enumerate(parts) if isinstance(part, TextPart)), 0)
            parts = [part for part in parts if not isinstance(part, TextPart)]
            parts.insert(place, TextPart(text))
        return response if parts == list(response.parts) else replace(response, parts=parts)


class _HeldBack(WrapperModel):
    """Reads a stream to its end, and then plays what the hooks left of it."""

    def __init__(self, wrapped: Model, screen: Screen) -> None:
        super().__init__(wrapped)
        self._screen = screen

    @asynccontextmanager
    async def request_stream(
        self, messages: Any, model_settings: Any, model_request_parameters: Any, run_context: Any = None
    ) -> AsyncGenerator[StreamedResponse]:
        request = self.wrapped.request_stream(messages, model_settings, model_request_parameters, run_context)
        async with request as stream:
            async for _ in stream:
                pass
        parameters = stream.model_request_parameters
        response = await self._screen(stream.get(), model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)
