"""An app on the OpenAI Agents SDK, and a scripted Responses API for it.

As a script, it is one worker of a service: python -m tests.integration.frameworks.openai_app URL STORE NUMBER
"""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import agents
from agents import Agent, OpenAIProvider, RunConfig, Runner, RunState, function_tool
from openai import AsyncOpenAI

from tenterhook import Hooks
from tenterhook.adapters.openai_agents import guard
from tenterhook.testing._model import Response, plain, serve
from tests.support.adapters import Policy, call

agents.set_tracing_disabled(True)
agents.set_trace_processors([])

ROOT = Path(__file__).parents[3]
HELP = {"tool": "helper", "input": {"input": "Now."}}
TOOLS = {"run_shell": ("Bash", {"cmd": "command"})}


class Responses:
    """Takes `ScriptedModel`'s replies, or a list of them for one response, and streams by the letter."""

    def __init__(self, replies, routes=None):
        """A request whose instructions are a key of `routes` draws on that key's replies."""
        self.requests, self._replies, self.numbers = [], iter(replies), count(1)
        self._routes = {key: iter(route) for key, route in (routes or {}).items()}

    @contextmanager
    def serve(self):
        with serve(self._respond) as self.url:
            yield self

    @property
    def results(self):
        """Those in the last request."""
        return _results_in(self.requests[-1]) if self.requests else []

    def _respond(self, path, body):
        self.requests.append(request := json.loads(body))
        calls = [item for item in request["input"] if item.get("type") == "function_call"]
        if not request.get("previous_response_id"):
            assert len(calls) == len(_results_in(request)) and not any(
                "provider_data" in each for each in calls
            )
        reply = next(self._routes.get(request.get("instructions"), self._replies), "done")
        parts = [{"text": part} if isinstance(part, str) else part for part in _listed(reply)]
        number = next(self.numbers)
        output = [item for index, part in enumerate(parts) for item in _items(part, f"{number}_{index}")]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
        usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
        status = parts[0].get("status", "completed")
        response = {"id": f"resp_{number}", "object": "response", "status": status}
        response |= {"output": output, "usage": usage}
        if not request.get("stream"):
            return plain(response)
        chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in _events(response)]
        return Response(200, {"content-type": "text/event-stream"}, chunks)


def _results_in(request):
    return [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]


def _listed(reply):
    return reply if isinstance(reply, list) else [reply]


def _items(part, number):
    if "text" in part:
        content = [{"type": "output_text", "text": part["text"], "annotations": []}]
        message = {"type": "message", "role": "assistant", "id": f"msg_{number}", "status": "completed"}
        yield {**message, "content": content}
    if "tool" in part:
        given = part.get("input", {})
        arguments = given if isinstance(given, str) else json.dumps(given)
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        item |= {"namespace": part["namespace"]} if "namespace" in part else {}
        yield {**item, "name": part["tool"], "arguments": arguments}


def _events(response):
    yield {"type": "response.created", "response": {"id": response["id"], "output": []}}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for part in item.get("content", []):
            for letter in part["text"]:
                yield {"type": "response.output_text.delta", "output_index": index, "delta": letter}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


async def talk(url, agent, given, events=None, config=None, **options):
    """One run, which is streamed if there is a list for its `events`."""
    async with AsyncOpenAI(api_key="scripted", base_url=url, max_retries=0) as client:
        options["run_config"] = RunConfig(model_provider=OpenAIProvider(openai_client=client), **config or {})
        if events is None:
            return await Runner.run(agent, given, **options)
        result = Runner.run_streamed(agent, given, **options)
        async for event in result.stream_events():
            events.append(event)
        return result


async def answered(agent, saved, decide):
    """A saved `RunState`, with the answers that `decide` has for its commands."""
    return _answer(await RunState.from_string(agent, saved), decide)


def _answer(state, decide):
    for question in state.get_interruptions():
        answer = decide(json.loads(question.arguments)["cmd"])
        if answer is not None:
            (state.approve if answer else state.reject)(question)
    return state


class App:
    """A shell tool that only takes note, the policy, and a new scripted model for each run."""

    def __init__(self, is_streamed=False):
        self.policy, self.ran, self.notes, self._numbers = Policy(), [], [], count(1)
        self.events = [] if is_streamed else None

        @function_tool
        def run_shell(cmd: str) -> str:
            self.ran.append(cmd)
            return "a SECRET"

        self.tool = run_shell

    def guard(self, agent, **options):
        def notify(note):
            if note.kind == "error":
                self.notes.append(note)

        return guard(agent, self.policy.hooks, tools=TOOLS, notify=notify, **options)

    def agent(self, **options):
        helper = Agent("helper", tools=[self.tool]).as_tool("helper", "Helps.")
        return self.guard(Agent("boss", tools=[self.tool, helper], **options))

    def run(self, agent, replies, given="Go.", **options):
        self.model = Responses(replies)
        self.model.numbers = self._numbers  # so that no two calls have one id
        with self.model.serve():
            return asyncio.run(talk(self.model.url, agent, given, self.events, **options))

    def resume(self, agent, result, answers=None, is_saved=True):
        """`answers` are by command. By default, all is approved."""
        decide = (lambda _: True) if answers is None else answers.get
        state = result.to_state()
        state = (
            asyncio.run(answered(agent, state.to_string(), decide)) if is_saved else _answer(state, decide)
        )
        return self.run(agent, [], state)


def across_workers(folder, store, rewrites_from=1):
    """One process pauses inside a subagent, and one with another home approves. Returns their reports."""

    def worker(name, *arguments):
        home = folder / name
        home.mkdir()
        variables = {"HOME": str(home), "XDG_STATE_HOME": str(home / ".local/state"), "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-m", __name__, model.url, store, *arguments]
        return json.loads(subprocess.check_output(command, env=os.environ | variables))

    with Responses([HELP, call("ASK REWRITE")]).serve() as model:
        return worker("first", "1"), worker("second", str(rewrites_from)), model


async def work(url, store, rewrites_from):
    """Start a run, or approve and resume the saved one, and print what happened."""
    app, saved = App(), Path("state.json")
    app.policy.hooks, app.policy._count = Hooks([app.policy], store=store or None), count(int(rewrites_from))
    agent = app.agent()
    given = await answered(agent, saved.read_text(), lambda _: True) if saved.exists() else "Go."
    result = await talk(url, agent, given)
    saved.write_text(result.to_state().to_string())
    report = {
        "shown": [json.loads(question.arguments)["cmd"] for question in result.interruptions],
        "ran": app.ran,
        "verdicts": [verdict for verdict in app.policy.verdicts if verdict[0]],
        "sessions": list({event.session_id for event in app.policy.events}),
        "output": result.final_output,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    asyncio.run(work(*sys.argv[1:]))
