"""Plugins for the adapters' tests."""

import itertools

from tenterhook import Block, Hooks, hookimpl


class Policy:
    """Words in a command set its hooks off. Each rewrite differs from the last."""

    def __init__(self):
        self.events, self.verdicts, self._count = [], [], itertools.count(1)
        self.hooks = Hooks([self], max_continuations=2)

    @hookimpl(tool="Bash")
    def rewrite_input(self, event):
        command = event.tool_input.get("command", "")
        if "INVALID" in command:
            return {"command": 5}
        if "REWRITE" in command:
            return {**event.tool_input, "command": f"{command} {next(self._count)}"}
        return None

    @hookimpl(tool="Bash")
    def pre_tool_use(self, event):
        command = str(event.tool_input.get("command"))
        if "ASK" in command:
            event.ask("are you sure?")
        if "COMMENT" in command:
            event.add_context("a comment")
        if "HALT" in command:
            return Block("enough", halt=True)
        return "off limits" if "FORBIDDEN" in command else None

    @hookimpl
    def rewrite_output(self, event):
        return event.output.replace("SECRET", "[hidden]")

    @hookimpl
    def user_prompt_submit(self, event):
        return f"you said {event.prompt}" if "FORBIDDEN" in event.prompt else None

    @hookimpl
    def stop(self, event):
        return "go on" if "UNFINISHED" in event.last_assistant_message else None

    @hookimpl
    def observe(self, event):
        self.events.append(event)
        if event.hook_event_name == "PreToolUse":
            self.verdicts.append((event.tool_input.get("command"), event.outcome.decision))

    def seen(self, name):
        return [event for event in self.events if event.hook_event_name == name]


def call(command):
    return {"tool": "run_shell", "input": {"cmd": command}}


def calls(*commands):
    return {"content": [{"type": "tool_use", "name": "run_shell", "input": {"cmd": cmd}} for cmd in commands]}


def results(model):
    """The tool results in the model's last request."""
    lists = (message["content"] for message in model.requests[-1]["messages"])
    blocks = (block for content in lists if isinstance(content, list) for block in content)
    return [block for block in blocks if block["type"] == "tool_result"]


class Mask:
    """Hides one word in prompts and answers, and refuses to call the model more than `limit` times."""

    def __init__(self, limit=99):
        self.limit, self.answers = limit, []

    @hookimpl
    def rewrite_prompt(self, event):
        return event.prompt.replace("SECRET", "[hidden]")

    @hookimpl
    def pre_model_call(self, event):
        return "too dear" if len(self.answers) >= self.limit else None

    @hookimpl
    def rewrite_answer(self, event):
        if "CRASH" in event.text:
            raise ValueError(event.text)
        return event.text.replace("SECRET", "[hidden]")

    @hookimpl
    def post_model_call(self, event):
        self.answers.append(event)
