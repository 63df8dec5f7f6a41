"""One step of a conversation that pauses: pausing_apps.py FRAMEWORK STORE [approve|refuse]

It prints what happened in this process. The framework's own state is in a file in the working directory.
"""

import json
import pickle
import sys
from pathlib import Path

from tenterhook import Hooks, PreToolUse, hookimpl

SAVED = Path("conversation")
happened = []


class Policy:
    @hookimpl
    def rewrite_input(self, event):
        """Done a second time, this would halve the amount again."""
        happened.append(["rewrite_input", event.tool_input])
        return {"cents": event.tool_input["cents"] // 2}

    @hookimpl
    def pre_tool_use(self, event):
        happened.append(["pre_tool_use", event.tool_input])
        event.ask("It is money.")

    @hookimpl
    def permission_request(self, event):
        happened.append(["permission_request", event.tool_input])

    @hookimpl
    def observe(self, event):
        if isinstance(event, PreToolUse):
            happened.append(["observe", event.outcome.decision, event.outcome.tool_input])


def refund(cents: int) -> str:
    """Pay money back."""
    happened.append(["ran", {"cents": cents}])
    return "Paid."


def pydantic_ai(hooks, approved):
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    from tenterhook.adapters.pydantic_ai import capability

    agent = Agent(
        "anthropic:claude-sonnet-5-6",
        tools=[refund],
        output_type=[str, DeferredToolRequests],
        capabilities=[capability(hooks)],
    )
    if approved is None:
        result = agent.run_sync("Go.")
        SAVED.write_bytes(result.all_messages_json())
        return ["shown", result.output.approvals[0].args_as_dict()]
    history = ModelMessagesTypeAdapter.validate_json(SAVED.read_bytes())
    [call] = [part for message in history for part in message.parts if part.part_kind == "tool-call"]
    answers = DeferredToolResults(approvals={call.tool_call_id: approved})
    return ["answer", agent.run_sync(message_history=history, deferred_tool_results=answers).output]


def langchain(hooks, approved):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    from tenterhook.adapters.langchain import middleware

    saver, config = InMemorySaver(), {"configurable": {"thread_id": "ticket"}}
    agent = create_agent(
        "anthropic:claude-sonnet-5-6", [refund], middleware=[middleware(hooks)], checkpointer=saver
    )
    if approved is None:
        state = agent.invoke({"messages": [("user", "Go.")]}, config)
        SAVED.write_bytes(pickle.dumps((saver.storage["ticket"], dict(saver.writes), dict(saver.blobs))))
        return ["shown", state["__interrupt__"][0].value["args"]]
    saver.storage["ticket"], writes, blobs = pickle.loads(SAVED.read_bytes())
    saver.writes.update(writes)
    saver.blobs.update(blobs)
    return ["answer", agent.invoke(Command(resume=approved), config)["messages"][-1].text]


if __name__ == "__main__":
    framework, store, *answer = sys.argv[1:]
    step = {"pydantic-ai": pydantic_ai, "langchain": langchain}[framework]
    ending = step(Hooks([Policy()], store=store), answer == ["approve"] if answer else None)
    print(json.dumps([*happened, ending]))
