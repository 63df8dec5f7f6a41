"""A Pydantic AI run whose plugins watch what goes to the model and what comes back."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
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
from pydantic_ai.messages import (
    AgentStreamEvent,
    DeferredToolRequestsEvent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_graph import End

from tenterhook.adapters.pydantic_ai._state import Pauses, RunState, as_run_error, restore, with_arguments
from tenterhook.adapters.pydantic_ai._tools import GuardedToolset, OutputFunctions, execute, screen_deferred
from tenterhook.hosts.frameworks import Guard, Session

# A Pydantic AI run's prompt, and any that the history ends with, as a chat frontend's does.

Prompt = str | Sequence[Any]


class Prompts:
    def __init__(self, ctx: RunContext[Any]) -> None:
        self._given: list[Prompt] = [] if ctx.prompt is None else [ctx.prompt]
        for message in reversed(ctx.messages):
            if not isinstance(message, ModelRequest) or any(
                isinstance(p, ToolReturnPart) for p in message.parts
            ):
                break
            self._given[:0] = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
        texts = (text for prompt in self._given for text in _texts(prompt))
        self.text = "\n\n".join(texts) if self._given else None
        self._new_text = ""

    def rewrite(self, text: str) -> None:
        self._new_text = text

    def apply(self, history: list[ModelMessage], node: object) -> None:
        """Once the run's first node has put the prompts in their places: the history and the next node."""
        for index in reversed(range(len(history))):
            if not isinstance(request := history[index], ModelRequest):
                break
            history[index] = self._rewritten(request)
        if isinstance(node, ModelRequestNode):
            node.request = self._rewritten(node.request)
        elif isinstance(node, CallToolsNode) and node.user_prompt is not None:
            node.user_prompt = self._replacement(node.user_prompt)

    def _rewritten(self, request: ModelRequest) -> ModelRequest:
        parts = []
        for part in request.parts:
            if not (isinstance(part, UserPromptPart) and part.content in self._given):
                parts.append(part)
            elif content := self._replacement(part.content):
                parts.append(replace(part, content=content))
        return replace(request, parts=parts)

    def _replacement(self, prompt: Prompt) -> Prompt:
        """The last prompt takes the new text. The others keep only their media."""
        media = [] if isinstance(prompt, str) else [item for item in prompt if not _texts([item])]
        if prompt != self._given[-1]:
            return media
        return [self._new_text, *media] if media else self._new_text


def _texts(prompt: Prompt) -> list[str]:
    items = [prompt] if isinstance(prompt, str) else prompt
    texts = (item.content if isinstance(item, TextContent) else item for item in items)
    return [text for text in texts if isinstance(text, str)]


# The capability for one Pydantic AI run, so that concurrent runs share nothing.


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


# A Pydantic AI run whose plugins watch what goes to the model and what comes back.

Screen = Callable[[ModelResponse, ModelRequestParameters], Awaitable[ModelResponse]]


class ModelRun(Run):
    _is_screened = False
    """This attempt's answer has met the hooks already, before its stream was let go."""

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if self._prompts is not None and not isinstance(node, UserPromptNode):
            self._prompts.apply(ctx.messages, node)
            self._prompts = None
        return node

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._is_screened = False
        with as_run_error():
            await self._state.session.before_model(request_context.model.model_name)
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
        with as_run_error():
            text, pieces = await self._state.session.after_model(
                response.model_name or "",
                original,
                usage.input_tokens,
                usage.output_tokens,
                list(given.values()),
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
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        request = self.wrapped.request_stream(messages, model_settings, model_request_parameters, run_context)
        async with request as stream:
            async for _ in stream:
                pass
        parameters = stream.model_request_parameters
        response = await self._screen(stream.get(), model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)
