"""A scripted stand-in for OpenAI's chat-completions API, which most other clients can be pointed at.

It takes the replies that `ScriptedModel` takes. An input that is a string is sent just as it is.
A reply that is a list makes several calls at once.
"""

import json

from tenterhook.testing._model import Response, error, plain
from tests.integration.clients.mocks import _Model

USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


class ChatModel(_Model):
    def _told(self, request):
        return [message for message in request["messages"] if message["role"] == "user"]

    def _respond(self, path, body):
        if path.endswith("/models"):
            return plain({"object": "list", "data": [{"id": "mock", "object": "model"}]})
        if not path.endswith("/chat/completions") or not body:
            return error(404, f"{path} is not scripted")
        request = json.loads(body)
        # A side request, such as one for the session's title, offers no tools and uses up no reply.
        reply = self._next_reply(body) if request.get("tools") else "untitled"
        return _completion(request, reply, len(self.requests))


def tool_results(request):
    """The content of each tool result in a request."""
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def _completion(request, reply, number):
    message = _message(reply, number)
    finish = "tool_calls" if "tool_calls" in message else "stop"
    head = {"id": f"chatcmpl-{number}", "created": 0, "model": request["model"]}
    if not request.get("stream"):
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return plain({**head, "object": "chat.completion", "choices": choices, "usage": USAGE})
    head["object"] = "chat.completion.chunk"
    chunks = [
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": USAGE},
    ]
    lines = [f"data: {data}\n\n".encode() for data in [*map(json.dumps, chunks), "[DONE]"]]
    return Response(200, {"content-type": "text/event-stream"}, lines)


def _message(reply, number):
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    calls = reply if isinstance(reply, list) else [reply]
    calls = [_call(call, index, number) for index, call in enumerate(calls)]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _call(call, index, number):
    arguments = call["input"] if isinstance(call["input"], str) else json.dumps(call["input"])
    function = {"name": call["tool"], "arguments": arguments}
    return {"index": index, "id": f"call_{number}_{index}", "type": "function", "function": function}
