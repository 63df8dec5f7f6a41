"""The anthropic client's requests to the Messages API: prompts going out, and answers coming back."""

import json
from typing import Any

from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware

from tenterhook.adapters._anthropic_answers import Watched, screened
from tenterhook.adapters._shared import Json, text_block, text_in, with_text
from tenterhook.hosts.frameworks import Guard, Session, run_blocking


class ModelGuard(Middleware):
    def __init__(self, guard: Guard, session_id: str) -> None:
        self._guard, self._session_id = guard, session_id
        self._has_started = False
        self._sent: dict[tuple[int, str], Any] = {}
        """What went out in place of each prompt. The caller's history keeps the original."""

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
        is_repeat = request.retries_taken > 0 or any(
            message["role"] == "assistant" for message in messages[-1:]
        )
        context = [] if self._has_started or answers else await session.start()
        self._has_started = True
        for index, message in enumerate(messages):
            if not _is_prompt(message):
                continue
            key = index, json.dumps(message["content"], default=str)
            is_new = index > max(answers, default=-1)
            if is_new and not (is_repeat and key in self._sent):
                self._sent[key], context = await _submit(session, message["content"], context, "user"), []
            elif key not in self._sent and self._guard.hooks.implements("rewrite_prompt"):
                self._sent[key] = await _submit(session, message["content"], [], "history")
            messages[index] = {**message, "content": self._sent.get(key, message["content"])}
        await session.before_model(body.get("model", ""))
        return request.copy(body={**body, "messages": messages})


def _calls_the_model(request: APIRequest) -> bool:
    return request.method.lower() == "post" and request.path.endswith("/v1/messages")


def _is_prompt(message: Json) -> bool:
    """Tool results come in the person's name too, and are none unless text comes with them."""
    content = message["content"]
    if message["role"] != "user":
        return False
    return isinstance(content, str) or any(block["type"] != "tool_result" for block in content)


async def _submit(session: Session, content: Any, context: list[str], source: str) -> Any:
    original = text_in(content, "\n\n")
    prompt, more = await session.submit(original, source=source)
    if prompt != original:
        content = with_text(content, prompt)
    if not (context or more):
        return content
    blocks = [text_block(content)] if isinstance(content, str) else content
    return [*blocks, text_block("\n\n".join([*context, *more]))]


async def _incoming(
    session: Session, request: APIRequest, response: APIResponse[Any] | AsyncAPIResponse[Any]
) -> None:
    hooks, raw = session.guard.hooks, response.http_response
    if not raw.is_success or not hooks.implements("rewrite_answer", "post_model_call"):
        return
    if request.stream and not hooks.implements("rewrite_answer"):
        response.http_response = Watched(session, raw).response()
    else:
        body = raw.read() if session.blocking else await raw.aread()
        response.http_response = await screened(session, raw, body, is_stream=request.stream)
