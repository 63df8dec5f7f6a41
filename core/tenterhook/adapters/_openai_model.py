"""The model of a guarded OpenAI agent, which stands between the SDK and the real one."""

import inspect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from itertools import count
from typing import Any

from agents import Model, ModelResponse, ModelRetryAdvice, ModelRetryAdviceRequest, ModelSettings, Usage

from tenterhook.adapters._openai_answers import replayed, with_output
from tenterhook.adapters._openai_exchange import Exchange
from tenterhook.adapters._openai_run import CURRENT, as_run_error, current_run
from tenterhook.adapters._shared import Json

_REQUEST = inspect.signature(Model.get_response)


class GuardedModel(Model):
    """Keeps nothing about a run. The real model is the run's, since a name means what its provider says."""

    def __init__(self, given: str | Model | None) -> None:
        self.given = given
        self.name = given if isinstance(given, str) else type(given).__name__
        """By this a saved `RunState` tells apart two agents of one name."""

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        run = current_run()
        exchange = Exchange(run, _request(args, kwargs))
        with as_run_error():
            await exchange.open()
            while True:
                response = await run.model.get_response(**exchange.request)
                await exchange.screen(response)
                if await exchange.accept(response):
                    return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        run = current_run()
        exchange = Exchange(run, _request(args, kwargs))
        with as_run_error():
            await exchange.open()
            while True:
                stream = _Stream(holds=run.session.guard.hooks.implements("rewrite_answer"))
                async with AsyncExitStack() as stack:
                    events = run.model.stream_response(**exchange.request)
                    if inspect.isasyncgen(events):
                        stack.push_async_callback(events.aclose)
                    async for event in events:
                        if (passed := stream.take(event)) is not None:
                            yield passed
                if stream.end is None:
                    return  # the SDK says what is wrong
                response = stream.response()
                await exchange.screen(response)
                for event in stream.release(response.output):
                    yield event
                if await exchange.accept(response):
                    yield stream.numbered(with_output(stream.end, response.output))
                    return

    def get_retry_advice(self, request: ModelRetryAdviceRequest) -> ModelRetryAdvice | None:
        return current_run().model.get_retry_advice(request)

    async def close(self) -> None:
        if isinstance(self.given, Model):
            await self.given.close()

    # The SDK asks these two of every model, and a request must be the same with the guard as without.

    def _get_request_settings(self, settings: ModelSettings, **details: Any) -> ModelSettings:
        return current_run().model._get_request_settings(settings, **details)  # noqa: SLF001

    def _supports_default_prompt_cache_key(self) -> bool:
        run = CURRENT.get()
        supports = getattr(run and run.model, "_supports_default_prompt_cache_key", None)
        return bool(supports and supports())


def _request(args: tuple[Any, ...], kwargs: Json) -> Json:
    arguments = _REQUEST.bind(None, *args, **kwargs).arguments
    return {name: value for name, value in arguments.items() if name != "self"}


class _Stream:
    """One response's events. The last is always kept back, since the SDK acts on what it holds."""

    def __init__(self, holds: bool) -> None:
        self._holds, self._numbers = holds, count()
        self._held: list[Any] = []
        self._items: list[Any] = []
        self.end: Any = None

    def take(self, event: Any) -> Any:
        """What may leave at once, if anything."""
        if event.type == "response.output_item.done":
            self._items.append(event.item)
        if event.type == "response.completed":
            self.end = event
        elif not self._holds:
            return event
        elif hasattr(event, "output_index"):
            self._held.append(event)
        elif hasattr(event, "response"):  # one that failed or was cut short has the text so far
            return self.numbered(with_output(event, []))
        elif event.type in ("error", "response.error"):
            return event
        return None

    def response(self) -> ModelResponse:
        whole, usage = self.end.response, Usage(requests=1)
        if spent := whole.usage:
            usage = Usage(
                requests=1,
                input_tokens=spent.input_tokens,
                input_tokens_details=spent.input_tokens_details,
                output_tokens=spent.output_tokens,
                output_tokens_details=spent.output_tokens_details,
                total_tokens=spent.total_tokens,
            )
        return ModelResponse(whole.output or self._items, usage, whole.id)

    def release(self, output: list[Any]) -> list[Any]:
        return list(map(self.numbered, replayed(self._held, output))) if self._holds else []

    def numbered(self, event: Any) -> Any:
        return event.model_copy(update={"sequence_number": next(self._numbers)}) if self._holds else event
