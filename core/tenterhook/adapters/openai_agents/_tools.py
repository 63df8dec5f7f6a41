"""An OpenAI Agents function tool, with the hooks around it."""

import copy
import json
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolApprovalItem,
    ToolTimeoutError,
    default_tool_error_function,
)
from agents.tool import (
    default_tool_timeout_error_message,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from tenterhook import ToolError, ToolReply
from tenterhook.adapters._shared import Json, question_about, resolved, text_block
from tenterhook.adapters.openai_agents import _run as internals
from tenterhook.adapters.openai_agents._run import (
    PARENT,
    Run,
    StoppedError,
    UnguardableError,
    agent_behind,
    current_run,
    marked,
    nested_run,
    wants_approval,
)
from tenterhook.hosts.frameworks import Call, Passing, Paused, keep_paused, take_paused

# An OpenAI Agents call's way to the person and back.
#
# The SDK shows the approver what the model's response holds, and lets nothing change that later. So calls are
# judged before the response is handed over, and one that is to pause gets its final arguments there.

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


# An OpenAI Agents function tool, with the hooks around it.


def guarded_tool(tool: FunctionTool) -> FunctionTool:
    """A copy, for one turn."""
    outer, invoker = copy.copy(tool), Invoker(tool)
    outer.on_invoke_tool, outer.needs_approval = invoker, invoker.needs_approval
    outer.timeout_seconds = None  # it is for the tool, not for the hooks or the person
    internals.drop_output_type(outer)
    if resolve_function_tool_failure_error_function(tool) is not None:
        # What the SDK says of a cancelled call meets no hook, so it must not quote the error.
        set_function_tool_failure_error_function(outer, default_tool_error_function)
    return outer


class Invoker:
    def __init__(self, tool: FunctionTool) -> None:
        self.tool = tool

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
        run = current_run()
        if call_id in run.waiting or call_id in run.judged:
            return call_id in run.waiting
        return await internals.wants_approval(self.tool, context, json.dumps(arguments), call_id)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        run, name, given = current_run(), self.tool.qualified_name, parsed(arguments)
        if given is None:
            return _fitted(self.tool, f"The arguments of {name} must be a JSON object.", "error")
        paused = await verdict(run, name, given, context)
        call = Call(run.session, name, paused.arguments, context.tool_call_id)
        execution = _Execution(run, self.tool, context)
        try:
            reply = await call.run(execution.start, paused.outcome)
        except _SubagentPausedError:
            await keep_paused(run.session, {context.tool_call_id: Paused(name, given, paused.outcome)})
            await run.save()
            return None
        if execution.fatal is not None:
            raise execution.fatal
        run.halt(call.halt)
        return execution.result_after(reply)


class _SubagentPausedError(Exception):
    """The agent behind the tool waits for approval. The SDK makes the same call again afterwards."""


class _Execution:
    def __init__(self, run: Run, tool: FunctionTool, context: ToolContext[Any]) -> None:
        self._run, self._tool, self._context = run, tool, context
        self._result: object = None
        self._text: str | None = None
        self._media: list[Json] = []
        self.fatal: Exception | None = None
        """An error that is to end the run, once the hooks have heard of it."""

    async def start(self, final: Json) -> str:
        """The text that the model would read."""
        try:
            self._result = await self._invoke(json.dumps(final, ensure_ascii=False))
        except Exception as error:
            raise await self._failure(error) from error
        if getattr(internals.nested_run(self._context), "interruptions", None):
            raise Passing(_SubagentPausedError())
        sent = internals.as_sent(self._tool, self._context, self._result)
        if isinstance(sent, str):
            self._text = sent
        else:
            self._text = "\n".join(part["text"] for part in sent if part["type"] == "input_text")
            media = (part for part in sent if part["type"] != "input_text")
            self._media = [{**part, "type": part["type"].removeprefix("input_")} for part in media]
        return self._text

    async def _invoke(self, arguments: str) -> object:
        """With the SDK's handling of errors off, since that makes a failure look like a result."""
        bare = set_function_tool_failure_error_function(copy.copy(self._tool), None)
        bare.timeout_behavior = "raise_exception"
        self._context.tool_arguments = arguments
        is_agent = internals.agent_behind(self._tool) is not None
        token = PARENT.set((self._run, self._context.tool_call_id) if is_agent else None)
        try:
            return await invoke_function_tool(function_tool=bare, context=self._context, arguments=arguments)
        finally:
            PARENT.reset(token)

    async def _failure(self, error: Exception) -> Exception:
        self.fatal = error
        text = await self._words_for(error)
        if text is None:
            return error
        self.fatal = None
        is_timeout = isinstance(error, ToolTimeoutError | TimeoutError)
        return ToolError(str(text), error_type=type(error).__name__, is_timeout=is_timeout)

    async def _words_for(self, error: Exception) -> object:
        """What the app would have the model read of an error. None if it would have the run end."""
        tool = self._tool
        if isinstance(error, StoppedError | UnguardableError):
            return None
        if not (isinstance(error, ToolTimeoutError) and tool.timeout_seconds):
            return await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=self._context, error=error
            )
        if tool.timeout_behavior == "raise_exception":
            return None
        if tool.timeout_error_function is not None:
            return await resolved(tool.timeout_error_function(self._context, error))
        return default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=tool.timeout_seconds)

    def result_after(self, reply: ToolReply) -> object:
        """The tool's own object, unless the hooks changed or added something."""
        if reply.is_error:
            return _fitted(self._tool, reply.text, "error")
        if reply.output == self._text and not reply.feedback and self._tool.output_json_schema is None:
            return self._result
        if self._media:
            return [text_block(reply.text), *self._media]
        return _fitted(self._tool, reply.text, "output")


def _fitted(tool: FunctionTool, text: str, key: str) -> str:
    """A tool with an output schema must give a JSON object."""
    if tool.output_json_schema is None or parsed(text) is not None:
        return text
    return json.dumps({key: text}, ensure_ascii=False)
