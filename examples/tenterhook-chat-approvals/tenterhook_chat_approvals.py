import json
from urllib.request import Request, urlopen

from tenterhook import PermissionRequest, hookimpl


class ChatApprovals:
    """Posts each question to a chat's webhook, which replies once somebody has answered."""

    def __init__(self, webhook: str, wait_seconds: float = 600) -> None:
        self.webhook, self.wait_seconds = webhook, wait_seconds

    @hookimpl
    def permission_request(self, event: PermissionRequest) -> str | None:
        event.extend_deadline(self.wait_seconds)
        question = {"tool": event.tool_name, "input": event.tool_input, "reason": event.reason}
        request = Request(self.webhook, json.dumps(question).encode(), {"Content-Type": "application/json"})
        try:
            with urlopen(request, timeout=self.wait_seconds) as response:
                answer = json.load(response)
        except TimeoutError:
            return None  # so the person at the keyboard is asked
        if answer["approved"] is not True:
            return f"{answer['by']} refused this in chat."
        event.allow(f"{answer['by']} approved this in chat")
        return None
