"""The start and the end of a Strands invocation."""

from itertools import groupby

from strands import Agent
from strands.hooks import AfterInvocationEvent, BeforeInvocationEvent
from strands.types.content import Message, Messages

from tenterhook import SubagentStart, TenterhookError
from tenterhook.adapters._strands_content import text_in, with_text
from tenterhook.adapters._strands_run import Memory, Run
from tenterhook.hosts.frameworks import Session, StoppedError

MODEL_HOOKS = ("rewrite_prompt", "user_prompt_submit", "pre_model_call", "rewrite_answer", "post_model_call")


async def begin(run: Run, event: BeforeInvocationEvent, sent_back: str | None) -> None:
    """A rejected prompt raises, before Strands has stored it."""
    agent, session, given = event.agent, run.session, event.messages
    if given is None:
        if session.guard.hooks.implements(*MODEL_HOOKS):
            raise TenterhookError(
                "Agent.structured_output() would pass the hooks on prompts and answers. "
                "Call the agent with structured_output_model= instead."
            )
        return
    memory, session_id = Memory(agent), session.fields["session_id"]
    is_new = memory.get("session") is None
    is_resumed = not given and not is_new
    if is_resumed or [message["content"] for message in given] == [[{"text": sent_back}]]:
        return
    _report_gaps(run, agent)
    context = await _announce(run, memory)
    # The messages that an agent was made with have met no hook either.
    earlier = agent.messages if is_new else []
    source = "agent" if run.caller else "user"
    earlier = await _submitted(session, earlier, "history" if given else source, context)
    given = await _submitted(session, given, source, context)
    latest = given or earlier
    if context and latest and latest[-1]["role"] == "user":
        latest[-1] = {**latest[-1], "content": [*latest[-1]["content"], {"text": "\n\n".join(context)}]}
    if is_new:
        agent.messages[:] = earlier
    event.messages = given
    memory.begin_turn(session_id)


def _report_gaps(run: Run, agent: Agent) -> None:
    if run.caller is None and run.team is None:
        run.session.guard.check_names(tool_names(agent))
        if "handoff_to_agent" in agent.tool_names:
            run.session.guard.warn(
                f"{agent.name!r} can hand off to agents that this plugin does not guard. "
                "Put it in the Swarm's own plugins."
            )


def tool_names(agent: Agent) -> list[str]:
    """Its tools, and those of the agents among them."""
    names = list(agent.tool_names)
    for tool in agent.tool_registry.registry.values():
        if isinstance(inner := getattr(tool, "agent", None), Agent) and inner is not agent:
            names += inner.tool_names
    return names


async def _announce(run: Run, memory: Memory) -> list[str]:
    """Context for the model."""
    if run.caller is not None:
        return list(map(str, (await run.session.fire(SubagentStart)).context))
    if memory.get("session") == run.session.fields["session_id"]:
        return []
    if run.team is not None:
        return list(run.team.context)
    if memory.get("opening") is None:  # it waits there for a prompt that is accepted
        memory.set("opening", await run.session.start())
    return list(memory.get("opening"))


async def _submitted(session: Session, messages: Messages, source: str, context: list[str]) -> Messages:
    """The messages to send. Those before the last answer are history, which matters only to a rewrite."""
    turns = [list(turn) for _, turn in groupby(messages, key=lambda message: message["role"])]
    last_prompt = next((turn for turn in reversed(turns) if _is_prompt(turn)), None)
    result: Messages = []
    for turn in turns:
        origin = source if turn is last_prompt else "history"
        if _is_prompt(turn) and (origin != "history" or session.guard.hooks.implements("rewrite_prompt")):
            original = text_in([block for message in turn for block in message["content"]], "\n\n")
            prompt, more = await session.submit(original, source=origin)
            context += more if origin != "history" else []
            turn = turn if prompt == original else [_rewritten(turn, prompt)]
        result += turn
    return result


def _is_prompt(turn: Messages) -> bool:
    blocks = (block for message in turn for block in message["content"])
    return turn[0]["role"] == "user" and any("toolResult" not in block for block in blocks)


def _rewritten(turn: Messages, prompt: str) -> Message:
    content = with_text([block for message in turn for block in message["content"]], prompt)
    return {**turn[-1], "content": content or [{"text": "(empty)"}]}


async def finish(run: Run, event: AfterInvocationEvent) -> None:
    """Raises `StoppedError` if a plugin ended the turn. A subagent's halt ends its caller's turn too."""
    result, memory = event.result, Memory(event.agent)
    if result is None or result.stop_reason in ("interrupt", "checkpoint"):
        return
    try:
        if halt := memory.halt:
            memory.halt = None
            raise halt
        is_done = result.stop_reason in ("end_turn", "stop_sequence") or result.structured_output is not None
        if is_done and event.resume is None:
            event.resume = run.sent_back = await run.session.stop(
                str(result).removesuffix("\n"),
                continued=bool(memory.get("continued")),
                messages=list(event.agent.messages),
                subagent=run.caller is not None,
            )
            if run.sent_back is not None:
                memory.set("continued", True)
    except StoppedError as error:
        if run.caller is not None:
            run.caller.halt = error
        raise
