"""A hand-written agent loop with hooks added: python own_loop.py "list the files" """

import subprocess
import sys
import uuid

import anthropic

from tenterhook import Hooks, PreToolUse, Stop, ToolError, UserPromptSubmit, printable

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"name": "Bash", "description": "Run a shell command.", "input_schema": SCHEMA}]
client, hooks, session = anthropic.Anthropic(), Hooks.load(), str(uuid.uuid4())


def show(text):
    print(printable(text), file=sys.stderr)


def confirm(outcome):
    show(f"{outcome.tool_input}\n{outcome.plugin} asks: {outcome.reason}")
    return sys.stdin.isatty() and input("Allow? [y/N] ") == "y"


def bash(tool_input):
    done = subprocess.run(
        ["bash", "-c", tool_input["command"]], input="", capture_output=True, errors="replace"
    )
    if done.returncode:
        raise ToolError(f"Exit code {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


prompt = hooks.dispatch(UserPromptSubmit(prompt=sys.argv[1], session_id=session), notify=show)
if prompt.blocked:
    sys.exit(printable(prompt.reason))
messages, continued = [{"role": "user", "content": "\n\n".join([sys.argv[1], *prompt.context])}], False
while True:
    reply = client.messages.create(model="claude-sonnet-5-6", max_tokens=4096, tools=TOOLS, messages=messages)
    messages.append({"role": "assistant", "content": reply.content})
    if reply.stop_reason == "tool_use":
        messages.append({"role": "user", "content": (results := [])})
        for call in (block for block in reply.content if block.type == "tool_use"):
            # Named for what will run, whatever the model called it, so that the Bash gates see it.
            event = PreToolUse(tool_name="Bash", tool_input=call.input, session_id=session)
            done = hooks.call_tool(event, bash, ask=confirm, notify=show)
            if done.halt:
                sys.exit(printable(done.text))
            result = {"tool_use_id": call.id, "content": done.text, "is_error": done.is_error}
            results.append({"type": "tool_result", **result})
        continue
    answer = "".join(block.text for block in reply.content if block.type == "text")
    stop = hooks.dispatch(Stop(session_id=session, stop_hook_active=continued), notify=show)
    if not stop.blocked:
        print(printable(answer))
        sys.exit(stop.halt)
    messages.append({"role": "user", "content": stop.reason})
    continued = True
