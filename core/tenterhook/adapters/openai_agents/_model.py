"""Stands between the OpenAI Agents SDK and a model: prompts go in, and answers and calls come out."""

import inspect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

from agents import FunctionTool, Model, ModelResponse
from openai.types.responses import ResponseFunctionToolCall

from tenterhook.adapters._shared import Json
from tenterhook.adapters.openai_agents._answers import Stream, messages_in, screened, text_of, with_output
from tenterhook.adapters.openai_agents._prompts import outgoing, user_message
from tenterhook.adapters.openai_agents._run import CURRENT, current_run
from tenterhook.adapters.openai_agents._tools import Invoker, close_turn, is_agent_tool, judge_early

_PARAMETERS = list(inspect.signature(Model.get_response).parameters)[1:]


class _Proxy:
    """Passes for the object that it wraps, since the SDK shapes a request by a model's class and methods."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "wrapped"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.wrapped)


class GuardedProvider(_Proxy):
    def get_model(self, model_name: str | None) -> Any:
        model = self.wrapped.get_model(model_name)
        # A tool may pass its run's config on to a run of its own, which need not be guarded.
        return model if CURRENT.get() is None else guarded_model(model)


def guarded_model(model: Any) -> Any:
    """Wrap a model. A name stays as it is, for the run's provider to look up."""
    return GuardedModel(model) if isinstance(model, Model) and not isinstance(model, GuardedModel) else model


class GuardedModel(_Proxy):
    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        exchange = Exchange(self.wrapped, args, kwargs)
        await exchange.open()
        while True:
            response: ModelResponse = await self.wrapped.get_response(**exchange.request)
            await exchange.screen(response)
            if await exchange.accept(response):
                return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        exchange = Exchange(self.wrapped, args, kwargs)
        await exchange.open()
        while True:
            stream = Stream(holds=exchange.session.guard.hooks.implements("rewrite_answer"))
            events = self.wrapped.stream_response(**exchange.request)
            async with AsyncExitStack() as stack:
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


class Exchange:
    """`request` has the arguments of `Model.get_response`, as they are to be sent next."""

    def __init__(self, model: Model, args: tuple[Any, ...], kwargs: Json) -> None:
        self._run = current_run()
        self.request = dict(zip(_PARAMETERS, args, strict=False), **kwargs)
        self._model = str(getattr(model, "model", None) or type(model).__name__)
        self.session = self._run.session
        self._aside: list[Any] = []

    async def open(self) -> None:
        run, request = self._run, self.request
        await close_turn(run)
        if run.halt is not None:
            raise run.halt
        given = request["input"]
        items = [user_message(given)] if isinstance(given, str) else given
        request["input"] = await outgoing(run, items, bool(request["previous_response_id"]))
        await self.session.before_model(self._model)

    async def screen(self, response: ModelResponse) -> None:
        if self.session.guard.hooks.implements("rewrite_answer", "post_model_call"):
            schema = self.request["output_schema"]
            is_typed = schema is not None and not schema.is_plain_text()
            response.output = await screened(self.session, self._model, response, is_typed)

    async def accept(self, response: ModelResponse) -> bool:
        """Make the response ready for the SDK, or else the request that sends the model back to work."""
        run = self._run
        if any(item.type in ("function_call", "mcp_approval_request") for item in response.output):
            await self._judge(response)
        elif messages := messages_in(response.output):
            objection = await self.session.stop(
                text_of(messages[-1]),
                continued=run.notes.continued,
                messages=list(self.request["input"]),
                subagent=bool(run.agent_id),
            )
            if objection is not None:
                await self._send_back(response, objection)
                return False
            await run.forget()
        return True

    async def _send_back(self, response: ModelResponse, objection: str) -> None:
        run, request = self._run, self.request
        run.notes.continued = True
        run.context.usage.add(response.usage)  # the SDK counts only the response that it gets
        if request["conversation_id"] or request["previous_response_id"]:
            request["input"] = [user_message(objection)]
            if request["previous_response_id"]:
                request["previous_response_id"] = response.response_id
        else:
            said = [*response.to_input_items(), user_message(objection)]
            self._aside += said
            request["input"] = [*request["input"], *said]
        await self.session.before_model(self._model)

    async def _judge(self, response: ModelResponse) -> None:
        run = self._run
        tools = {
            tool.qualified_name: tool for tool in self.request["tools"] if isinstance(tool, FunctionTool)
        }
        handoffs = {handoff.tool_name for handoff in self.request["handoffs"]}
        calls = [item for item in response.output if isinstance(item, ResponseFunctionToolCall)]
        if calls and self._aside:
            run.notes.asides[calls[0].call_id] = self._aside
        run.handoff_id = next((call.call_id for call in calls if _name_of(call) in handoffs), "")
        run.calls_model_next = run.agent.tool_use_behavior == "run_llm_again"
        shown = {}
        for call in calls:
            tool = tools.get(_name_of(call))
            if tool is not None and isinstance(invoker := tool.on_invoke_tool, Invoker):
                shown[id(call)] = await judge_early(run, invoker.tool, call)
                run.calls_model_next &= not is_agent_tool(tool)
        response.output = [shown.get(id(item), item) for item in response.output]
        if run.waiting:
            run.calls_model_next = False
            await run.save()
        elif len(shown) == len(calls):
            # While `needs_approval` is a function, the SDK would pause for arguments that are not JSON.
            for tool in tools.values():
                tool.needs_approval = False


def _name_of(call: ResponseFunctionToolCall) -> str:
    """Return a call's qualified name. A deferred tool without a namespace has its own name for one."""
    return call.name if call.namespace in (None, "", call.name) else f"{call.namespace}.{call.name}"
