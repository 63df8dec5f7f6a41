"""What an OpenAI Agents model says, and the stream that tells of it."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from agents import ModelResponse, Usage
from openai.types import responses
from openai.types.responses import ResponseOutputMessage, ResponseOutputRefusal, ResponseOutputText

from tenterhook.adapters._shared import Json
from tenterhook.adapters.openai_agents._tools import parsed
from tenterhook.hosts.frameworks import Session


def messages_in(output: list[Any]) -> list[ResponseOutputMessage]:
    return [item for item in output if isinstance(item, ResponseOutputMessage)]


def text_of(message: ResponseOutputMessage) -> str:
    return "".join(part.refusal if part.type == "refusal" else part.text or "" for part in message.content)


async def screened(session: Session, model: str, response: ModelResponse, is_typed: bool) -> list[Any]:
    """Return the output with the text that the hooks left. The last of several messages gets all of it."""
    output, usage, messages = response.output, response.usage, messages_in(response.output)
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
    """Return the message with this text, and without the annotations and log probabilities of the old."""
    part: ResponseOutputRefusal | ResponseOutputText
    if any(old.type == "refusal" for old in message.content):
        part = ResponseOutputRefusal(type="refusal", refusal=text)
    else:
        part = ResponseOutputText(type="output_text", text=text, annotations=[])
    return message.model_copy(update={"content": [part]})


class Stream:
    """One response's events. The last is always kept back, since the SDK acts on what it holds."""

    def __init__(self, holds: bool) -> None:
        self._holds, self._numbers = holds, count()
        self._held: list[Any] = []
        self._items: list[Any] = []
        self.end: Any = None

    def take(self, event: Any) -> Any:
        """Return what may leave at once, if anything."""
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
        whole = self.end.response
        spent = {
            name: value for name, value in whole.usage or () if name in responses.ResponseUsage.model_fields
        }
        return ModelResponse(whole.output or self._items, Usage(requests=1, **spent), whole.id)

    def release(self, output: list[Any]) -> Iterator[Any]:
        """Yield what was held of each item. A message's events are made anew, from what the hooks left."""
        for index, item in enumerate(output if self._holds else ()):
            held = (event for event in self._held if event.output_index == index and not _is_speech(event))
            yield from map(self.numbered, _events_of(item, index) if item.type == "message" else held)

    def numbered(self, event: Any) -> Any:
        return event.model_copy(update={"sequence_number": next(self._numbers)}) if self._holds else event


def with_output(event: Any, output: list[Any]) -> Any:
    """Return an event about a whole response, with this output in it."""
    response = event.response.model_copy(update={"output": output})
    return event.model_copy(update={"response": response})


def _is_speech(event: Any) -> bool:
    """Say whether an event is about a message. Some models number their items otherwise at the end."""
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
