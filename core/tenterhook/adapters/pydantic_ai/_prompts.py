"""Puts a Pydantic AI run's prompts to the hooks, and their rewrites in its history."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext
from pydantic_ai.messages import ModelMessage, ModelRequest, TextContent, ToolReturnPart, UserPromptPart

from tenterhook import TenterhookError
from tenterhook.hosts.frameworks import Session

Prompt = str | Sequence[Any]


class Prompts:
    """The new prompts are the run's own, and any that the history ends with, as a chat frontend's does."""

    def __init__(self, session: Session, ctx: RunContext[Any]) -> None:
        self._session = session
        self.new: list[Prompt] = [] if ctx.prompt is None else [ctx.prompt]
        for message in reversed(ctx.messages):
            if message.kind != "request" or any(isinstance(part, ToolReturnPart) for part in message.parts):
                break
            self.new[:0] = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
        self._text = self._new_text = _text(*self.new)
        self._made: set[str] = set()
        """Digests of what rewrites made. The history has those, and they must not be rewritten twice."""

    async def submit(self) -> list[str]:
        """Judge the new prompts as one text, and return the plugins' context."""
        self._new_text, context = await self._session.submit(self._text)
        return context

    async def apply(self, history: list[ModelMessage], node: object) -> None:
        """Rewrite the prompts, once the run's first node has put them in the history and the next node."""
        if history:
            await self._share_digests()
        known, is_last = set(self._made), True
        for index, message in reversed(list(enumerate(history))):
            if isinstance(message, ModelRequest):
                history[index] = await self._request(message, is_last)
            else:
                is_last = False
        if isinstance(node, ModelRequestNode):
            node.request = await self._request(node.request, True)
        elif isinstance(node, CallToolsNode) and node.user_prompt is not None:
            node.user_prompt = await self._prompt(node.user_prompt, True)
        if self._made != known:
            await self._share_digests()

    async def _share_digests(self) -> None:
        with suppress(OSError, TenterhookError):  # without them, every earlier prompt meets the hooks
            async with self._session.state("rewritten_prompts") as state:
                state.update(dict.fromkeys(self._made, True))
                self._made.update(state)

    async def _request(self, request: ModelRequest, is_last: bool) -> ModelRequest:
        parts: list[Any] = []
        for part in request.parts:
            if not isinstance(part, UserPromptPart):
                parts.append(part)
            elif content := await self._prompt(part.content, is_last):
                parts.append(replace(part, content=content))
        return request if parts == request.parts else replace(request, parts=parts)

    async def _prompt(self, prompt: Prompt, is_last: bool) -> Prompt:
        text = _text(prompt)
        if is_last and prompt in self.new:
            if self._new_text == self._text:
                return prompt
            new: str | None = self._new_text if prompt == self.new[-1] else ""
        else:
            new = await self._session.replay(text) if text and _digest(text) not in self._made else text
        if new == text:
            return prompt
        if new is None:  # a request cannot be empty
            new, prompt = "[This prompt was withheld.]", ""
        self._made.add(_digest(new))
        media = [] if isinstance(prompt, str) else [i for i in prompt if not isinstance(i, str | TextContent)]
        return [*filter(None, [new]), *media] if media else new


def _text(*prompts: Prompt) -> str:
    items = (item for prompt in prompts for item in ([prompt] if isinstance(prompt, str) else prompt))
    texts = (item.content if isinstance(item, TextContent) else item for item in items)
    return "\n\n".join(text for text in texts if isinstance(text, str))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()
