"""Hooks for the anthropic SDK: its tool runner shows us tool calls, and its client the model's."""

import json
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Unpack

import httpx2
from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware
from anthropic.lib import tools as sdk
from anthropic.tools import BetaToolsetCallContext, ToolsetUsageError

from tenterhook import Hooks, TenterhookError, ToolError, ToolReply
from tenterhook.adapters._shared import Json, content_of, text_block, text_in, with_text
from tenterhook.hosts.frameworks import Call, Guard, Options, Passing, Session, run_blocking

__all__ = ["guard_tools", "middleware"]

# An answer of the Messages API, whole or streamed, on its way through the hooks.

_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


async def screened(
    session: Session, raw: httpx2.Response, body: bytes, *, is_stream: bool
) -> httpx2.Response:
    """Return the response, with the text that the hooks leave."""
    events = _events(body) if is_stream else []
    message = _message(events) if is_stream else json.loads(body)
    text = await _report(session, message)
    if text == text_in(message["content"]):
        return _like(raw, content=body)
    if is_stream:
        frames = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _retold(events, text))
        return _like(raw, content="".join(frames).encode())
    message["content"] = with_text(message["content"], text)
    return _like(raw, content=json.dumps(message).encode())


class Watched(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A stream that no hook rewrites goes by at once, and is reported when it closes."""

    def __init__(self, session: Session, raw: httpx2.Response) -> None:
        self._session, self._raw, self._body = session, raw, bytearray()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._raw.iter_bytes():
            self._body += chunk
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._raw.aiter_bytes():
            self._body += chunk
            yield chunk

    def close(self) -> None:
        self._raw.close()
        run_blocking(_report(self._session, _message(_events(self._body))))

    async def aclose(self) -> None:
        await self._raw.aclose()
        await _report(self._session, _message(_events(self._body)))


async def _report(session: Session, message: Json) -> str:
    usage = message.get("usage") or {}
    model, written = message.get("model", ""), usage.get("output_tokens") or 0
    read = sum(usage.get(name) or 0 for name in _INPUT_TOKENS)
    text, _ = await session.after_model(model, text_in(message["content"]), read, written)
    return text


def _like(raw: httpx2.Response, **body: Any) -> httpx2.Response:
    headers = [
        pair for pair in raw.headers.multi_items() if pair[0] not in ("content-encoding", "content-length")
    ]
    return httpx2.Response(raw.status_code, headers=headers, request=raw.request, **body)


def _events(body: bytes | bytearray) -> list[Json]:
    events = []
    for line in body.splitlines():
        if line.startswith(b"data:"):
            with suppress(ValueError):  # the stream was cut in this line
                events.append(json.loads(line.removeprefix(b"data:")))
    return events


def _message(events: list[Json]) -> Json:
    """Return a stream's model, usage and text."""
    message: Json = {"usage": {}, "content": []}
    for event in events:
        match event:
            case {"type": "message_start", "message": start}:
                message.update(model=start["model"], usage=dict(start["usage"]))
            case {"type": "message_delta", "usage": usage}:
                message["usage"].update({name: count for name, count in usage.items() if count is not None})
            case {"content_block": {"text": text}} | {"delta": {"text": text}}:
                message["content"].append(text)
    return message


def _retold(events: list[Json], text: str) -> Iterator[Json]:
    """Yield the stream with `text` in its first text block, and no other: a blank one is refused."""
    blocks = {event["index"]: event["content_block"] for event in events if "content_block" in event}
    texts = [index for index, block in blocks.items() if block["type"] == "text"]
    dropped = set(texts[1:] if text.strip() else texts)
    places = {index: place for place, index in enumerate(index for index in blocks if index not in dropped)}
    for event in events:
        index = event.get("index")
        if index is None:
            yield event
        elif index in dropped or (index in texts and "delta" in event):
            continue
        elif index in texts and "content_block" in event:
            yield {**event, "index": places[index], "content_block": {"type": "text", "text": ""}}
            delta = {"type": "text_delta", "text": text}
            yield {"type": "content_block_delta", "index": places[index], "delta": delta}
        else:
            yield {**event, "index": places[index]}


# The anthropic client's requests to the Messages API: prompts going out, and answers coming back.


class ModelGuard(Middleware):
    def __init__(self, guard: Guard, session_id: str) -> None:
        self._guard, self._session_id = guard, session_id
        self._has_started = False
        self._sent: dict[tuple[int, str], Any] = {}
        """What went out in place of each prompt, if anything. The caller's history keeps the original."""

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not _calls_the_model(request):
            return call_next(request)
        session = Session(self._guard, self._session_id, blocking=True)
        response = call_next(run_blocking(self._outgoing(session, request)))
        run_blocking(_incoming(session, request, response))
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not _calls_the_model(request):
            return await call_next(request)
        session = Session(self._guard, self._session_id)
        response = await call_next(await self._outgoing(session, request))
        await _incoming(session, request, response)
        return response

    async def _outgoing(self, session: Session, request: APIRequest) -> APIRequest:
        body: Any = request.json
        messages = list(body["messages"])
        # An answer in last place is one that the model is to go on with.
        answers = [index for index, message in enumerate(messages[:-1]) if message["role"] == "assistant"]
        is_repeat = request.retries_taken > 0 or (messages and messages[-1]["role"] == "assistant")
        context = [] if self._has_started or answers else await session.start()
        self._has_started = True
        sent = []
        for index, message in enumerate(messages):
            content = message["content"]
            if _is_prompt(message):
                key = index, json.dumps(content, default=str)
                if index > max(answers, default=-1) and not (is_repeat and key in self._sent):
                    self._sent[key], context = await _submit(session, content, context), []
                elif key not in self._sent:
                    self._sent[key] = await _replay(session, content)
                content = self._sent[key]
            if content or content == message["content"]:
                sent.append({**message, "content": content})
        await session.before_model(body.get("model", ""))
        return request if sent == messages else request.copy(body={**body, "messages": sent})


def _calls_the_model(request: APIRequest) -> bool:
    return request.method.lower() == "post" and request.path.endswith("/v1/messages")


def _is_prompt(message: Json) -> bool:
    """Say whether the person wrote in this message. Tool results come in their name too."""
    content = message["content"]
    if message["role"] != "user":
        return False
    return isinstance(content, str) or any(block["type"] != "tool_result" for block in content)


async def _submit(session: Session, content: Any, context: list[str]) -> Any:
    original = text_in(content, "\n\n")
    prompt, more = await session.submit(original)
    if prompt != original:
        content = with_text(content, prompt)
    if not (context or more):
        return content
    blocks = [text_block(content)] if isinstance(content, str) else content
    return [*blocks, text_block("\n\n".join([*context, *more]))]


async def _replay(session: Session, content: Any) -> Any:
    """Return an earlier prompt as it is to be sent. Of one that is now rejected, only tool results stay."""
    original = text_in(content, "\n\n")
    if (prompt := await session.replay(original)) is None:
        return [] if isinstance(content, str) else [each for each in content if each["type"] == "tool_result"]
    return content if prompt == original else with_text(content, prompt)


async def _incoming(
    session: Session, request: APIRequest, response: APIResponse[Any] | AsyncAPIResponse[Any]
) -> None:
    hooks = session.guard.hooks
    if not hooks.implements("rewrite_answer", "post_model_call"):
        return
    if not isinstance(response, APIResponse | AsyncAPIResponse):
        raise TenterhookError(
            f"A later middleware answered with a {type(response).__name__}, which the hooks cannot read. "
            "Have it return an APIResponse."
        )
    if not (raw := response.http_response).is_success:
        return
    # If a later middleware has parsed the answer, the caller would get that copy. Nothing public drops it.
    response._parsed_by_type.clear()  # noqa: SLF001
    if request.stream and not hooks.implements("rewrite_answer"):
        response.http_response = _like(raw, stream=Watched(session, raw))
    else:
        body = raw.read() if session.blocking else await raw.aread()
        response.http_response = await screened(session, raw, body, is_stream=request.stream)


# The tool runner's calls.


def guard_tools(
    hooks: Hooks, runnables: Iterable[Any], /, *, session_id: str | None = None, **options: Unpack[Options]
) -> list[Any]:
    """Return the tools, sync or async, with every call going through `hooks`. They are for `tool_runner`.

    They share one session, so call this once per conversation. Raw definitions, such as server tools,
    are never run by the runner and come back as they are.
    """
    guard, session_id = Guard(hooks, "anthropic", options), session_id or str(uuid.uuid4())
    guarded = [tool if isinstance(tool, Mapping) else _wrap(tool, guard, session_id) for tool in runnables]
    if not any(isinstance(tool, _Toolset | _AsyncToolset) for tool in guarded):  # their members are unlisted
        guard.check_names([tool.name for tool in guarded if isinstance(tool, _Guarded)])
    return guarded


def middleware(hooks: Hooks, *, session_id: str | None = None, **options: Unpack[Options]) -> Middleware:
    """Puts prompts, model calls and answers to `hooks`. Pass it to `client.with_middleware`.

    It is one session, so call this once per conversation, with the `session_id` of its tools. A rejected
    prompt or a refused model call raises `tenterhook.hosts.frameworks.StoppedError`.
    """
    return ModelGuard(Guard(hooks, "anthropic", options), session_id or str(uuid.uuid4()))


def _wrap(tool: object, guard: Guard, session_id: str) -> "_Guarded":
    for kind, wrapper in (
        (sdk.BetaFunctionTool | sdk.BetaBuiltinFunctionTool, _Tool),
        (sdk.BetaAsyncFunctionTool | sdk.BetaAsyncBuiltinFunctionTool, _AsyncTool),
        (sdk.BetaRunnableToolset, _Toolset),
        (sdk.BetaAsyncRunnableToolset, _AsyncToolset),
    ):
        if isinstance(tool, kind):
            return wrapper(tool, guard, session_id)
    raise TypeError(f"{tool!r} is not a tool. Decorate a function with @beta_tool or @beta_async_tool.")


class _Guarded:
    _blocking = True

    def __init__(self, tool: Any, guard: Guard, session_id: str) -> None:
        self._tool, self._guard, self._session_id = tool, guard, session_id

    def __getattr__(self, name: str) -> Any:
        if name == "_tool":  # a copy that is still being built
            raise AttributeError(name)
        return getattr(self._tool, name)

    def to_dict(self) -> Any:
        return self._tool.to_dict()

    async def _call(self, name: str, arguments: object, call_id: str | None, *leading: object) -> Any:
        if not isinstance(arguments, Mapping):
            raise TypeError(f"Input must be a dictionary, got {type(arguments).__name__}")

        result: Any = None

        async def run(final: Json) -> Any:
            nonlocal result
            try:
                content = self._tool.call(*leading, final)
                result = _listed(content if self._blocking else await content)
            except ToolsetUsageError as error:
                raise Passing(error) from None
            except sdk.ToolError as error:
                result = error
                raise ToolError(str(error)) from error
            return result

        session = Session(self._guard, self._session_id, blocking=self._blocking)
        # The runner keeps a function tool's `tool_use` id to itself.
        call = Call(session, name, arguments, call_id or str(uuid.uuid4()))
        reply = await call.run(run)
        if not _is_untouched(reply):
            if reply.is_error:
                raise sdk.ToolError(reply.text)
            return content_of(reply)
        if call.error is None:
            return result
        if isinstance(result, sdk.ToolError):
            raise result
        if isinstance(call.error, ToolError):  # ours, which is to fail with exactly its text
            raise sdk.ToolError(reply.text)
        # The runner tells the model an exception's repr, which can say more than the hooks have seen.
        told = await call.screen(repr(call.error))
        raise call.error if told == repr(call.error) else sdk.ToolError(told)


def _is_untouched(reply: ToolReply) -> bool:
    """Say whether the tool ran, and the plugins left what came of it as it was."""
    if reply.after is None or reply.feedback:
        return False
    return not any(note.kind in ("rewrite", "error") for note in reply.after.notes)


def _listed(content: Any) -> Any:
    """Make a list of blocks that come from a generator, which hooks could not read."""
    return list(content) if isinstance(content, Iterable) and not isinstance(content, str | dict) else content


class _Tool(_Guarded, sdk.BetaBuiltinFunctionTool):
    def call(self, input: object) -> Any:
        return run_blocking(self._call(self.name, input, None))


class _AsyncTool(_Guarded, sdk.BetaAsyncBuiltinFunctionTool):
    _blocking = False

    async def call(self, input: object) -> Any:
        return await self._call(self.name, input, None)


class _Members(_Guarded):
    """To hooks, the browser toolset's `navigate` is "browser__navigate"."""

    async def _member(self, context: BetaToolsetCallContext, name: str, arguments: object) -> Any:
        call_id = context.tool_use.id if context.tool_use else None
        return await self._call(f"{self.toolset_name}__{name}", arguments, call_id, context, name)


class _Toolset(_Members, sdk.BetaRunnableToolset):
    def call(self, context: BetaToolsetCallContext, name: str, input: Mapping[str, object]) -> Any:
        return run_blocking(self._member(context, name, input))

    def close(self) -> None:
        super().close()
        self._tool.close()


class _AsyncToolset(_Members, sdk.BetaAsyncRunnableToolset):
    _blocking = False

    async def call(self, context: BetaToolsetCallContext, name: str, input: Mapping[str, object]) -> Any:
        return await self._member(context, name, input)

    async def close(self) -> None:
        await super().close()
        await self._tool.close()
