"""The model of a guarded OpenAI agent, which stands between the SDK and the real one."""

import inspect
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from hashlib import sha256
from itertools import count
from typing import Any

from agents import (
    FunctionTool,
    ItemHelpers,
    Model,
    ModelResponse,
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    ModelSettings,
    Usage,
    get_conversation_history_wrappers,
)
from openai.types import responses
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputRefusal,
    ResponseOutputText,
)

from tenterhook import SubagentStart
from tenterhook.adapters._shared import Json
from tenterhook.adapters.openai_agents._run import (
    CURRENT,
    MARK,
    Run,
    agent_behind,
    as_run_error,
    current_run,
    mark_of,
    provider_data,
)
from tenterhook.adapters.openai_agents._tools import Invoker, close_turn, judge_early, parsed
from tenterhook.hosts.frameworks import Session, StoppedError

# What an OpenAI Agents model says, and the stream that tells of it.


def messages_in(output: list[Any]) -> list[ResponseOutputMessage]:
    return [item for item in output if isinstance(item, ResponseOutputMessage)]


def text_of(message: ResponseOutputMessage) -> str:
    return "".join(part.refusal if part.type == "refusal" else part.text or "" for part in message.content)


async def screened(
    session: Session, model: str, output: list[Any], usage: Usage, is_typed: bool
) -> list[Any]:
    """The output with the text that the hooks left. The last of several messages gets all of it."""
    messages = messages_in(output)
    texts = [text_of(message) for message in messages]
    structured = parsed(texts[-1]) if is_typed and texts and texts[-1].strip() else None
    given = [] if structured is None else [structured]
    original = "\n".join(texts[:-1] if given else texts)
    text, pieces = await session.after_model(model, original, usage.input_tokens, usage.output_tokens, given)
    if (text, pieces) == (original, given):
        return output
    left = [text, *(json.dumps(piece, ensure_ascii=False) for piece in pieces)]
    # None is dropped, since the API refuses a reasoning item without the message that followed it.
    new = {id(message): _saying(message, left.pop() if left else "") for message in reversed(messages)}
    return [new.get(id(item), item) for item in output]


def _saying(message: ResponseOutputMessage, text: str) -> ResponseOutputMessage:
    """Without annotations and log probabilities, which tell of the old text."""
    part: ResponseOutputRefusal | ResponseOutputText
    if any(old.type == "refusal" for old in message.content):
        part = ResponseOutputRefusal(type="refusal", refusal=text)
    else:
        part = ResponseOutputText(type="output_text", text=text, annotations=[])
    return message.model_copy(update={"content": [part]})


def with_output(event: Any, output: list[Any]) -> Any:
    """An event about a whole response, with this output in it."""
    response = event.response.model_copy(update={"output": output})
    return event.model_copy(update={"response": response})


def replayed(held: list[Any], output: list[Any]) -> Iterator[Any]:
    """The events of each item. Those of a message are made anew, from what the hooks left of it."""
    for index, item in enumerate(output):
        if isinstance(item, ResponseOutputMessage):
            yield from _events_of(item, index)
        else:
            yield from (event for event in held if event.output_index == index and not _is_speech(event))


def _is_speech(event: Any) -> bool:
    """Adapters for other APIs do not always number the items as their final response does."""
    subject = getattr(event, "item", None) or getattr(event, "part", None)
    kinds = ("message", "output_text", "refusal")
    return getattr(subject, "type", None) in kinds or event.type.split(".")[1] in kinds


def _events_of(message: ResponseOutputMessage, index: int) -> Iterator[Any]:
    place: Json = {"output_index": index, "sequence_number": 0}
    empty = message.model_copy(update={"content": [], "status": "in_progress"})
    yield responses.ResponseOutputItemAddedEvent(type="response.output_item.added", item=empty, **place)
    for number, part in enumerate(message.content):
        at: Json = {**place, "item_id": message.id, "content_index": number}
        blank = part.model_copy(update={"refusal" if part.type == "refusal" else "text": ""})
        yield responses.ResponseContentPartAddedEvent(type="response.content_part.added", part=blank, **at)
        if part.type == "refusal":
            yield responses.ResponseRefusalDeltaEvent(type="response.refusal.delta", delta=part.refusal, **at)
            yield responses.ResponseRefusalDoneEvent(type="response.refusal.done", refusal=part.refusal, **at)
        else:
            plain: Json = {**at, "logprobs": []}
            yield responses.ResponseTextDeltaEvent(
                type="response.output_text.delta", delta=part.text, **plain
            )
            yield responses.ResponseTextDoneEvent(type="response.output_text.done", text=part.text, **plain)
        yield responses.ResponseContentPartDoneEvent(type="response.content_part.done", part=part, **at)
    yield responses.ResponseOutputItemDoneEvent(type="response.output_item.done", item=message, **place)


# What goes to an OpenAI Agents model. The SDK's history keeps the originals, so each request is edited.

TEXT_PARTS = ("input_text", "output_text")


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}


async def outgoing(run: Run, items: list[Any], has_earlier_response: bool) -> list[Any]:
    """The items with the hooks' prompts and context, and with the model's own arguments."""
    is_first = not (run.has_called_model or run.is_resumed)
    prompts = [index for index, item in enumerate(items) if _is_prompt(item)]
    replies = [index for index, item in enumerate(items) if _is_reply(item)]
    new = [index for index in prompts if index > max(replies, default=-1)]
    context: list[str] = []
    if is_first:
        new = new or [index for index in prompts if not _is_reply(items[index])][-1:]
        if run.agent_id:
            context = list(map(str, (await run.session.fire(SubagentStart)).context))
        elif not (replies or has_earlier_response):
            context = await run.session.start()
    run.has_called_model = True
    edited = dict(enumerate(items))
    for number, index in enumerate(prompts):
        text = _text_of(items[index])
        key = f"{number}:{sha256(text.encode(errors='replace')).hexdigest()}"
        if key not in run.notes.prompts:
            is_last = index == prompts[-1]
            # A session stores a prompt even if it is rejected, and it must not spoil the later ones.
            is_new = index in new and (is_last or not run.has_session)
            change = await _submit(run, text, is_new, is_unanswered=index + 1 in prompts)
            if is_last:
                change["context"] = [*context, *change.get("context", [])]
            run.notes.prompts[key] = change
        edited[index] = _changed(items[index], run.notes.prompts[key])
    return _with_asides(run, [_as_written(item) for item in edited.values() if item is not None])


async def _submit(run: Run, text: str, is_new: bool, is_unanswered: bool) -> Json:
    """What to change about a prompt. A subagent's is a call's input, which the hooks have judged."""
    session = run.session
    if run.agent_id or not (is_new or is_unanswered or session.guard.hooks.implements("rewrite_prompt")):
        return {}
    try:
        prompt, context = await session.submit(text, source="user" if is_new else "history")
    except StoppedError as error:
        if is_new:
            raise
        session.guard.warn(f"An earlier prompt is kept from the model. {error}")
        return {"is_dropped": True}
    change: Json = {"context": context} if is_new else {}
    return change if prompt == text else {**change, "text": prompt}


def _changed(item: Json, change: Json) -> Json | None:
    if change.get("is_dropped"):
        return None
    if "text" not in change and not change.get("context"):
        return item
    text = "\n\n".join([change.get("text", _text_of(item)), *change.get("context", [])])
    if isinstance(item["content"], str) or _is_reply(item):
        return {"role": item["role"], "content": text}
    media = [part for part in item["content"] if part["type"] not in TEXT_PARTS]
    return {**item, "content": [{"type": "input_text", "text": text}, *media]}


def _as_written(item: Json) -> Json:
    """A call that paused holds the arguments that the person was shown."""
    if not (mark := mark_of(item)):
        return item
    restored = {**item, "arguments": mark.get("original", item.get("arguments"))}
    restored["provider_data"] = {key: value for key, value in provider_data(item).items() if key != MARK}
    if not restored["provider_data"]:
        del restored["provider_data"]
    return restored


def _with_asides(run: Run, items: list[Json]) -> list[Json]:
    result: list[Json] = []
    start = 0  # of the model's latest response, which must stay in one piece
    for item in items:
        if item.get("type") == "function_call":
            result[start:start] = run.notes.asides.get(item["call_id"], [])
        result.append(item)
        if not _is_reply(item) or item.get("type") == "function_call_output":
            start = len(result)
    return result


def _is_reply(item: Json) -> bool:
    return item.get("role") not in ("user", "system", "developer")


def _is_prompt(item: Json) -> bool:
    """With `nest_handoff_history`, the SDK quotes the prompts in a message that it gives as the model's."""
    if item.get("role") == "assistant":
        return get_conversation_history_wrappers()[0] in _text_of(item)
    return item.get("role") == "user"


def _text_of(item: Json) -> str:
    content = item.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n\n".join(part["text"] for part in content if part["type"] in TEXT_PARTS)


# One turn's talk with an OpenAI Agents model: one request, and another each time a stop hook objects.


class Exchange:
    """`request` has the arguments of `Model.get_response`, as they are to be sent next."""

    def __init__(self, run: Run, request: Json) -> None:
        self._run, self.request = run, request
        self._model = str(getattr(run.model, "model", None) or type(run.model).__name__)
        self._aside: list[Any] = []

    async def open(self) -> None:
        run, request = self._run, self.request
        await close_turn(run)
        run.end_if_halted()
        items = ItemHelpers.input_to_new_input_list(request["input"])
        request["input"] = await outgoing(run, items, bool(request["previous_response_id"]))
        await run.session.before_model(self._model)

    async def screen(self, response: ModelResponse) -> None:
        schema = self.request["output_schema"]
        is_typed = schema is not None and not schema.is_plain_text()
        response.output = await screened(
            self._run.session, self._model, response.output, response.usage, is_typed
        )

    async def accept(self, response: ModelResponse) -> bool:
        """Make the response ready for the SDK, or else the request that sends the model back to work."""
        messages = messages_in(response.output)
        if any(item.type in ("function_call", "mcp_approval_request") for item in response.output):
            await self._judge(response)
        elif messages:
            objection = await self._stop(text_of(messages[-1]))
            if objection is not None:
                await self._send_back(response, objection)
                return False
            await self._run.forget()
        return True

    async def _stop(self, answer: str) -> str | None:
        run = self._run
        return await run.session.stop(
            answer,
            continued=run.notes.continued,
            messages=list(self.request["input"]),
            subagent=bool(run.agent_id),
        )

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
        await run.session.before_model(self._model)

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
                run.calls_model_next &= agent_behind(tool) is None
        response.output = [shown.get(id(item), item) for item in response.output]
        if run.waiting:
            run.calls_model_next = False
            await run.save()
        elif len(shown) == len(calls):
            # While `needs_approval` is a function, the SDK would pause for arguments that are not JSON.
            for tool in tools.values():
                tool.needs_approval = False


def _name_of(call: ResponseFunctionToolCall) -> str:
    """A deferred tool without a namespace is called with its own name for one."""
    return call.name if call.namespace in (None, "", call.name) else f"{call.namespace}.{call.name}"


# The model of a guarded OpenAI agent, which stands between the SDK and the real one.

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
