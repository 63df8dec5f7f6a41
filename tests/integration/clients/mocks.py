"""Scripted stand-ins for the APIs behind Codex (Responses) and Gemini CLI (generateContent).

They take the replies that `ScriptedModel` takes: a string, or {"tool": NAME, "input": ...}.
"""

import json

from tenterhook.testing._model import Response, error, plain, serve


class _Model:
    def __init__(self, replies, routes=None):
        """A conversation that was told a key of `routes` draws on that key's replies."""
        self.requests = []
        self._replies = iter(replies)
        self._routes = {marker: iter(route) for marker, route in (routes or {}).items()}

    def serve(self):
        return serve(self._respond)

    def _next_reply(self, body):
        self.requests.append(request := json.loads(body))
        told = json.dumps(self._told(request))
        return next(
            next((route for key, route in self._routes.items() if key in told), self._replies), "done"
        )


class ResponsesModel(_Model):
    def _told(self, request):
        return [item for item in request["input"] if item["type"].endswith("message")]

    def _respond(self, path, body):
        if not path.endswith("/responses") or not body:
            return error(404, f"{path} is not scripted")
        # In a terminal Codex also asks for a title, which may come first and uses up no reply.
        wants_title = "format" in json.loads(body).get("text", {})
        reply = '{"title": "Untitled"}' if wants_title else self._next_reply(body)
        number = len(self.requests)
        if isinstance(reply, str):
            item = {"type": "message", "role": "assistant", "id": f"msg_{number}"}
            item["content"] = [{"type": "output_text", "text": reply}]
        else:
            item = {"call_id": f"call_{number}", "name": reply["tool"], "namespace": reply.get("namespace")}
            if isinstance(reply["input"], str):  # a free-form tool, such as apply_patch
                item.update(type="custom_tool_call", input=reply["input"])
            else:
                item.update(type="function_call", arguments=json.dumps(reply["input"]))
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return _stream(
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
        )


class GeminiModel(_Model):
    def _told(self, request):
        return request["contents"][0]

    def _respond(self, path, body):
        if not path.endswith(":streamGenerateContent"):
            return plain(_candidate("{}"))  # a side request, such as "who speaks next?"
        return _stream(_candidate(self._next_reply(body)))


def _candidate(reply):
    if isinstance(reply, str):
        part = {"text": reply}
    else:
        part = {"functionCall": {"name": reply["tool"], "args": reply["input"]}}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    }


def _stream(*events):
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return Response(200, {"content-type": "text/event-stream"}, chunks)
