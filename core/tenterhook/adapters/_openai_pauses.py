"""An OpenAI Agents call's way to the person and back.

The SDK shows the approver what the model's response holds, and lets nothing change that later. So calls are
judged before the response is handed over, and one that is to pause gets its final arguments there.
"""

import json
from typing import Any

from agents import FunctionTool, ToolApprovalItem
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from tenterhook.adapters._openai_internals import agent_behind, nested_run, wants_approval
from tenterhook.adapters._openai_run import Run, marked
from tenterhook.adapters._shared import Json, question_about
from tenterhook.hosts.frameworks import Call, Paused, keep_paused, take_paused

CHANGED = "Permission denied: a plugin changed the call after it was approved. Make the call again."
NOT_SHOWN = "A standing approval of a tool does not answer a plugin's question, so this call is refused: {}"


def parsed(arguments: object) -> Json | None:
    """None unless they are a JSON object."""
    try:
        value = json.loads(str(arguments or "").strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


async def judge_early(
    run: Run, tool: FunctionTool, item: ResponseFunctionToolCall
) -> ResponseFunctionToolCall:
    """The call to put into the response."""
    given = parsed(item.arguments)
    if given is None:
        return item
    call = Call(run.session, tool.qualified_name, given, item.call_id)
    outcome = await call.judge()
    paused = run.judged[item.call_id] = Paused(tool.qualified_name, given, outcome)
    final = json.dumps(call.arguments(outcome), ensure_ascii=False)
    is_question = outcome.decision == "ask"
    if not (is_question and run.can_pause):
        is_refused = run.session.guard.ask is None if is_question else outcome.blocked
        if is_refused or not await wants_approval(tool, run.context, final, item.call_id):
            # An agent behind the tool may pause, and the run must then know itself again.
            return marked(item, {"run": run.id}) if agent_behind(tool) else item
    run.waiting.add(item.call_id)
    await keep_paused(run.session, {item.call_id: paused})
    mark: Json = {"run": run.id, "original": item.arguments}
    if is_question:
        mark |= {"plugin": outcome.plugin, "reason": outcome.reason}
    return marked(item.model_copy(update={"arguments": final}), mark)


async def resume(run: Run, interruptions: list[ToolApprovalItem]) -> None:
    """Take note of the person's answers. Those about a subagent's calls are for its own run."""
    await run.load()
    for item in interruptions:
        call_id = item.call_id or ""
        if item.agent.name != run.agent.name or call_id not in run.marks:
            continue
        answer = run.context.get_approval_status(
            item.name or "", call_id, tool_namespace=item.tool_namespace, existing_pending=item
        )
        if answer is None:
            run.waiting.add(call_id)
        elif answer:
            run.approved.add(call_id)
        else:
            stored = await take_paused(run.session, call_id)
            await _refuse(run, call_id, stored.get(call_id) or _question_in(run, item))


async def close_turn(run: Run) -> None:
    """A call that the SDK refused never comes back to us, but observers must hear of it."""
    judged, waiting, run.judged, run.waiting = run.judged, run.waiting, {}, set()
    if waiting:
        await take_paused(run.session, *waiting)
    for call_id, paused in judged.items():
        await _refuse(run, call_id, paused)


async def _refuse(run: Run, call_id: str, paused: Paused | None) -> None:
    if paused is not None and paused.outcome.decision == "ask":
        await Call(run.session, paused.name, paused.arguments, call_id).settle(paused.outcome, False)


def _question_in(run: Run, item: ToolApprovalItem) -> Paused | None:
    """A question that only the `RunState` tells of. It serves to record a refusal, and for nothing else."""
    mark, name, shown = run.marks[item.call_id], item.qualified_name or "", parsed(item.arguments)
    if "plugin" not in mark or shown is None:
        return None
    names, plugin, reason = run.session.guard.names(name), str(mark["plugin"]), str(mark.get("reason"))
    question = question_about(names, shown, plugin, reason)
    return Paused(name, shown, question)


async def verdict(run: Run, name: str, given: Json, context: ToolContext[Any]) -> Paused:
    """The settled outcome of a call that the SDK is about to make."""
    call_id = context.tool_call_id
    is_approved, is_under_way = call_id in run.approved, nested_run(context) is not None
    run.approved.discard(call_id)
    paused = run.judged.pop(call_id, None)
    if paused is None and (is_approved or is_under_way):
        paused = (await take_paused(run.session, call_id)).get(call_id)
    if paused is None or paused.name != name or (is_approved and _final(run, paused) != given):
        paused = await _judge_afresh(run, name, given, context, is_approved)
    call, outcome = Call(run.session, name, paused.arguments, call_id), paused.outcome
    if outcome.decision != "ask":
        return paused
    if is_under_way:
        outcome = await call.settle(outcome, True)
    elif run.session.guard.ask is not None:
        outcome = await call.settle(outcome, None)
    elif not is_approved:
        if call_id in run.waiting:
            run.session.guard.warn(NOT_SHOWN.format(outcome.reason))
        outcome = await call.settle(outcome, None)
    elif _final(run, paused) == given:
        outcome = await call.settle(outcome, True)
    else:
        outcome = (await call.settle(outcome, False)).replace(reason=CHANGED)
    return Paused(name, paused.arguments, outcome)


async def _judge_afresh(
    run: Run, name: str, given: Json, context: ToolContext[Any], is_approved: bool
) -> Paused:
    """A rewrite such as a prefix would change its own result again, so the model's call is tried first."""
    call_id = context.tool_call_id
    original = parsed(run.marks.get(call_id, {}).get("original", "null"))
    if original is not None and original != given:
        paused = Paused(name, original, await Call(run.session, name, original, call_id).judge())
        if _final(run, paused) == given:
            return paused
    outcome = await Call(run.session, name, given, call_id).judge(given if is_approved else None)
    return Paused(name, given, outcome)


def _final(run: Run, paused: Paused) -> Json:
    return run.session.guard.names(paused.name).for_app(paused.outcome.tool_input)
