"""An answer of the Messages API, whole or streamed, on its way through the hooks."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import httpx2

from tenterhook.adapters._shared import Json, text_in, with_text
from tenterhook.hosts.frameworks import Session, run_blocking

_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


async def screened(
    session: Session, raw: httpx2.Response, body: bytes, *, is_stream: bool
) -> httpx2.Response:
    """The response, with the text that the hooks leave."""
    events = _events(body) if is_stream else []
    message = _message(events) if is_stream else json.loads(body)
    text = await _report(session, message)
    if text == text_in(message["content"]):
        return _like(raw, content=body)
    if is_stream:
        frames = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _retold(events, text))
        return _like(raw, content="".join(frames).encode())
    return _like(
        raw, content=json.dumps({**message, "content": with_text(message["content"], text)}).encode()
    )


class Watched(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A stream that no hook rewrites goes by at once, and is reported when it closes."""

    def __init__(self, session: Session, raw: httpx2.Response) -> None:
        self._session, self._raw, self._body = session, raw, bytearray()

    def response(self) -> httpx2.Response:
        return _like(self._raw, stream=self)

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
    input_tokens, output_tokens = (
        sum(usage.get(name) or 0 for name in _INPUT_TOKENS),
        usage.get("output_tokens"),
    )
    text, _ = await session.after_model(
        message.get("model", ""), text_in(message["content"]), input_tokens, output_tokens or 0
    )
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
    """A stream's model, usage and text."""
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
    """The stream with `text` in its first text block, and no other: the API would refuse a blank one."""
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
