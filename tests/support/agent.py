"""Driving the agent against a scripted model, which checks every request as the API would."""

import os
import re
import subprocess
import time

from tenterhook import Hooks, hookimpl
from tenterhook.agent import Agent
from tenterhook.testing import ScriptedModel

TOKEN = "tok_" + "Q" * 40
PEM = "-----BEGIN PRIVATE KEY-----\n" + ("Q" * 64 + "\n") * 5 + "-----END PRIVATE KEY-----"


def redact(text):
    return re.sub(r"tok_Q{40}|-----BEGIN PRIVATE KEY-----[Q\n]+-----END PRIVATE KEY-----", "*", text)


@hookimpl
def rewrite_output(event):
    return redact(event.output)


def offering(*tools):
    @hookimpl
    def agent_tools():
        return list(tools)

    return agent_tools


def call(tool, **tool_input):
    return {"tool": tool, "input": tool_input}


def bash(command, **more):
    return call("Bash", command=command, **more)


def together(*calls, **more):
    blocks = [{"type": "tool_use", "name": each["tool"], "input": each["input"]} for each in calls]
    return {"content": blocks, **more}


def blocks(request, kind=None):
    found = [block for message in request["messages"] for block in message["content"]]
    return [block for block in found if kind in (None, block["type"])]


class Recorder:
    def __init__(self):
        self.events = []

    @hookimpl
    def observe(self, event):
        self.events.append(event)


class Chat:
    """An agent with its model, and all that it told the person and the hooks."""

    def __init__(self, replies, plugins=(), *, scripted=None, **options):
        self.model = scripted or ScriptedModel(replies)
        self.notes, self._recorder = [], Recorder()
        hooks = Hooks([*plugins, self._recorder])
        self.agent = Agent(hooks, client=self.model.client(), notify=self.notes.append, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.agent.close()

    def run(self, prompt="go"):
        self.result = self.agent.run(prompt)
        return self.result

    def events(self, name=None):
        return [event for event in self._recorder.events if name in (None, event.hook_event_name)]

    @property
    def results(self):
        return blocks(self.model.requests[-1], "tool_result")

    @property
    def outputs(self):
        return [result["content"] for result in self.results]

    @property
    def errors(self):
        return [result.get("is_error", False) for result in self.results]


def run(replies, plugins=(), **options):
    with Chat(replies, plugins, **options) as chat:
        chat.run()
    return chat


def use(turn, plugins=(), **options):
    """What the model reads after one call, with "ERROR " in front of a failure."""
    chat = run([turn], plugins, **options)
    assert chat.result.finished, chat.result
    return "ERROR " * chat.errors[0] + chat.outputs[0]


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid).strip()], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def press_ctrl_c():
    """Shell text that interrupts the test's own process."""
    return f"kill -INT {os.getpid()}"
