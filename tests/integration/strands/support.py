"""Strands' own Anthropic model against a scripted one. No test may let Strands build its default model."""

import httpx2
from strands import Agent, tool
from strands.models.anthropic import AnthropicModel

from tenterhook import hookimpl
from tests.integration.clients.drivers import text_in

TOOLS = {"run_shell": ("Bash", {"cmd": "command"})}
SECRET = "hunter2"


def model_for(scripted):
    """The real SDK's async client, with no socket."""

    def handle(request):
        response = scripted._respond(request.url.path, request.read())
        return httpx2.Response(response.status, headers=response.headers, content=b"".join(response.chunks))

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(handle), trust_env=False)
    options = {"api_key": "scripted", "base_url": "http://scripted.invalid", "max_retries": 0}
    return AnthropicModel(
        client_args={**options, "http_client": http}, model_id="claude-sonnet-5-6", max_tokens=100
    )


def agent_for(scripted, *tools, **options):
    return Agent(model_for(scripted), tools=list(tools), **{"callback_handler": None, **options})


def bash(command):
    return {"tool": "run_shell", "input": {"cmd": command}}


def pretend_shell(ran):
    @tool
    def run_shell(cmd: str) -> str:
        """Run a command."""
        ran.append(cmd)
        return f"ran {cmd}"

    return run_shell


def answers(result, response):
    return [
        {"interruptResponse": {"interruptId": each.id, "response": response}} for each in result.interrupts
    ]


def received(scripted):
    return text_in(scripted.requests)


class Policy:
    """Its rewrite is not idempotent, so a second one shows."""

    def __init__(self):
        self.seen, self.judged = [], []

    @hookimpl
    def rewrite_input(self, event):
        if "push" in event.tool_input.get("command", ""):
            return {"command": f"nice {event.tool_input['command']}"}
        return None

    @hookimpl
    def pre_tool_use(self, event):
        self.judged.append(event)
        command = event.tool_input.get("command", "")
        if "push" in command:
            event.ask("this publishes")
        return "off limits" if "forbidden" in command else None

    @hookimpl
    def observe(self, event):
        self.seen.append((event, event.outcome))

    def events(self, name):
        return [event for event, _ in self.seen if event.hook_event_name == name]

    def verdicts(self):
        return [
            (outcome.tool_input["command"], outcome.decision)
            for event, outcome in self.seen
            if event.hook_event_name == "PreToolUse" and event.tool_name == "Bash"
        ]


class MaskOutput:
    @hookimpl
    def rewrite_output(self, event):
        return event.output.replace(SECRET, "[masked]")


class MaskAnswer:
    @hookimpl
    def rewrite_answer(self, event):
        return event.text.replace(SECRET, "[masked]")


class MaskPrompt:
    @hookimpl
    def rewrite_prompt(self, event):
        return event.prompt.replace(SECRET, "[masked]")
