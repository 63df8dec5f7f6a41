"""A Pydantic AI run's prompt, and any that the history ends with, as a chat frontend's does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext
from pydantic_ai.messages import ModelMessage, ModelRequest, TextContent, ToolReturnPart, UserPromptPart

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
