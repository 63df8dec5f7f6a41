"""A Pydantic AI run whose plugins watch what goes to the model and what comes back."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, UserPromptNode
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from tenterhook.adapters._pydantic_ai_history import with_arguments
from tenterhook.adapters._pydantic_ai_run import Run
from tenterhook.adapters._pydantic_ai_state import as_run_error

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
