"""An OpenAI Agents function tool with the hooks around it, and a call's way to the person and back.

The SDK shows the approver what the model's response holds, and lets nothing change that later. So a call
that may pause is judged before the response is handed over, and gets its final arguments there.
"""

import copy
import json
from typing import Any, NoReturn

from agents import (
    FunctionTool,
    ItemHelpers,
    ModelBehaviorError,
    RunContextWrapper,
    ToolOriginType,
    default_tool_error_function,
)
from agents.tool import (
    default_tool_timeout_error_message,
    get_function_tool_origin,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from tenterhook import ToolReply
from tenterhook.adapters._shared import Json, resolved, text_block
from tenterhook.adapters.openai_agents._run import (
    CURRENT,
    PARENT,
    Delegation,
    Run,
    StoppedError,
    UnguardableError,
    WordedError,
    add_mark,
    current_run,
    setting,
)
from tenterhook.hosts.frameworks import Call, Passing, Question

NOT_SHOWN = "A standing approval of a tool does not answer a plugin's question, so this call is refused: {}"


def parsed(arguments: object) -> Json | None:
    """Return them as a JSON object, or None if they are not one."""
    try:
        value = json.loads(str(arguments or "").strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def is_agent_tool(tool: FunctionTool) -> bool:
    origin = get_function_tool_origin(tool)
    return origin is not None and origin.type is ToolOriginType.AGENT_AS_TOOL


# Pausing and resuming


async def judge_early(
    run: Run, tool: FunctionTool, item: ResponseFunctionToolCall
) -> ResponseFunctionToolCall:
    """Judge a call that may pause, and return the call to put into the response."""
    given = parsed(item.arguments)
    if given is None or not (run.can_pause or tool.needs_approval):
        return item
    call = run.judged[item.call_id] = Call(run.session, tool.qualified_name, given, item.call_id)
    question = await call.begin(can_pause=run.can_pause)
    if question is None:
        is_blocked = call.verdict is not None and call.verdict.blocked
        if is_blocked or not await _wants_approval(tool, run, call.final, item.call_id):
            return item
    run.waiting.add(item.call_id)
    shown = item.model_copy(update={"arguments": _as_json(call.final, item.arguments)})
    if question is None:
        await _keep(run, call, shown, original=item.arguments)
    else:
        add_mark(shown, run=run.id, original=item.arguments, plugin=question.plugin, reason=question.reason)
    return shown


async def _keep(run: Run, call: Call, item: object, **mark: str) -> None:
    """Remember a call that pauses for the SDK's own reasons."""
    if not run.session.guard.is_idle:
        add_mark(item, run=run.id, **mark)
        await call.keep()


async def _wants_approval(tool: FunctionTool, run: Run, arguments: Json, call_id: str) -> bool:
    """Ask the tool's own `needs_approval`."""
    if not callable(tool.needs_approval):
        return tool.needs_approval
    # Like the SDK, don't let a function vouch for arguments that the tool would get in another form.
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
    prepared = prepare and prepare(json.dumps(arguments), tool.name)
    if prepared is not None and not prepared.unchanged:
        return True
    return bool(await resolved(tool.needs_approval(run.context, copy.deepcopy(arguments), call_id)))


async def take_answers(run: Run) -> None:
    """Take note of the person's answers. Those about a subagent's calls are for its own run."""
    await run.load()
    for item in run.interruptions:
        call_id, shown = item.call_id or "", parsed(item.arguments)
        if item.agent.name != run.agent.name or call_id not in run.marks or shown is None:
            continue
        answer = run.context.get_approval_status(
            item.name or "", call_id, tool_namespace=item.tool_namespace, existing_pending=item
        )
        if answer is None:
            run.waiting.add(call_id)
        elif answer:
            run.approved.add(call_id)
        else:
            await _resumed(run, item.qualified_name or "", shown, call_id, answer=False)


async def close_turn(run: Run) -> None:
    """Tell observers of the questions that a standing rejection answered, of which the SDK tells nobody."""
    judged, waiting, run.judged, run.waiting = run.judged, run.waiting, {}, set()
    run.marks, run.approved = {}, set()
    for call_id in waiting.intersection(judged):
        await judged[call_id].resume(False)


async def _resumed(run: Run, name: str, shown: Json, call_id: str, answer: bool) -> Call:
    """Settle a call that the person has answered. The SDK cannot pause for it a second time."""
    mark = run.marks[call_id]
    original = parsed(mark.get("original", "null"))
    call = Call(run.session, name, shown if original is None else original, call_id)
    question = Question(shown, str(mark.get("plugin", "")), str(mark.get("reason", "")))
    # A call whose subagent paused was not shown, and may have been rewritten.
    await call.resume(answer, question if "original" in mark else None, can_pause=False)
    return call


async def _settled(run: Run, tool: FunctionTool, given: Json, call_id: str) -> Call:
    """Return the call that the SDK is about to make, with its verdict."""
    if call := run.judged.pop(call_id, None):
        if call_id in run.waiting:  # and yet the SDK did not pause
            if question := call.question:
                run.session.guard.warn(NOT_SHOWN.format(question.reason))
            await call.resume(None if question else True, can_pause=False)
        return call
    is_under_way = is_agent_tool(tool) and call_id in run.marks and call_id not in run.waiting
    if call_id in run.approved or is_under_way:
        return await _resumed(run, tool.qualified_name, given, call_id, answer=True)
    call = Call(run.session, tool.qualified_name, given, call_id)
    if is_agent_tool(tool):  # its verdict is stored if the subagent pauses
        await call.begin(can_pause=False)
    return call


# Running


class _SubagentPausedError(Exception):
    """The agent behind the tool waits for approval. The SDK makes the same call again afterwards."""


def guarded_tool(tool: FunctionTool) -> FunctionTool:
    """Return a guarded copy, for one turn."""
    outer, invoker = _shallow_copy(tool), Invoker(tool)
    outer.on_invoke_tool, outer.needs_approval = invoker, invoker.needs_approval
    outer.timeout_seconds = None  # it is for the tool, not for the hooks or the person
    # A refusal or a masked result need not fit the tool's output type, which has no public name.
    outer._output_type_adapter = None  # noqa: SLF001
    if resolve_function_tool_failure_error_function(tool) not in (None, default_tool_error_function):
        set_function_tool_failure_error_function(outer, invoker.explain)
    return outer


def _shallow_copy(tool: FunctionTool) -> FunctionTool:
    """Copy a tool without rebuilding its schema, as `copy.copy` would."""
    twin = object.__new__(type(tool))
    vars(twin).update(vars(tool))
    return twin


class Invoker:
    def __init__(self, tool: FunctionTool) -> None:
        self.tool = tool

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
        run = current_run()
        if call_id in run.waiting or call_id in run.judged:
            return call_id in run.waiting
        return await _wants_approval(self.tool, run, arguments, call_id)

    async def explain(self, context: Any, error: Exception) -> str | None:
        """Return the app's words for a call that was cancelled or malformed, as the hooks leave them."""
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=self.tool, context=context, error=error
        )
        call = Call(current_run().session, self.tool.qualified_name, {}, context.tool_call_id)
        return text and await call.screen(text)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        run, given = current_run(), parsed(arguments)
        if given is None:
            error = ModelBehaviorError(f"Invalid JSON input for tool {self.tool.name}")
            if (text := await self.explain(context, error)) is None:
                raise error
            return _fitted(self.tool, text, "error")
        call = await _settled(run, self.tool, given, context.tool_call_id)
        execution = _Execution(run, self.tool, context)
        try:
            return execution.result_after(await run.make(call, execution.start))
        except _SubagentPausedError:
            await _keep(run, call, context.tool_call)
            await run.save()
            return None


class _Execution:
    """One run of the app's own tool."""

    def __init__(self, run: Run, tool: FunctionTool, context: ToolContext[Any]) -> None:
        self._tool, self._context = tool, context
        self._delegation = Delegation(run, context.tool_call_id) if is_agent_tool(tool) else None
        self._result: object = None
        self._text: str | None = None
        self._media: list[Json] = []

    async def start(self, final: Json) -> str:
        """Run the tool, and return the text that the model would read."""
        tool, context = self._tool, self._context
        arguments = context.tool_arguments = _as_json(final, context.tool_arguments)
        # The SDK would make a failure look like a result, so this copy raises the app's words for it.
        bare = _shallow_copy(tool)
        bare.strict_json_schema, bare.timeout_error_function = False, self._time_out
        bare = set_function_tool_failure_error_function(copy.copy(bare), self._fail)
        with setting(CURRENT, None), setting(PARENT, self._delegation):
            self._result = await invoke_function_tool(
                function_tool=bare, context=context, arguments=arguments
            )
        if self._delegation and self._delegation.is_paused(self._result):
            raise Passing(_SubagentPausedError())
        assert context.tool_call is not None
        sent: Any = ItemHelpers.tool_call_output_item(
            context.tool_call,
            self._result,
            output_json_schema=tool.output_json_schema,
            output_type_adapter=tool._output_type_adapter,  # noqa: SLF001
        )["output"]
        if isinstance(sent, str):
            self._text = sent
        else:
            self._text = "\n".join(part["text"] for part in sent if part["type"] == "input_text")
            media = (part for part in sent if part["type"] != "input_text")
            self._media = [{**part, "type": part["type"].removeprefix("input_")} for part in media]
        return self._text

    async def _fail(self, context: Any, error: Exception) -> NoReturn:
        if isinstance(error, StoppedError | UnguardableError):
            raise error
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )
        raise error if text is None else WordedError(text, error)

    async def _time_out(self, context: Any, error: Any) -> NoReturn:
        if self._tool.timeout_error_function is not None:
            raise WordedError(await resolved(self._tool.timeout_error_function(context, error)), error)
        text = default_tool_timeout_error_message(
            tool_name=error.tool_name, timeout_seconds=error.timeout_seconds
        )
        raise WordedError(text, error)

    def result_after(self, reply: ToolReply) -> object:
        """Return the tool's own object, unless the hooks changed or added something."""
        if reply.is_error:
            return _fitted(self._tool, reply.text, "error")
        if reply.output == self._text and not reply.feedback and self._tool.output_json_schema is None:
            return self._result
        if self._media:
            return [text_block(reply.text), *self._media]
        return _fitted(self._tool, reply.text, "output")


def _fitted(tool: FunctionTool, text: str, key: str) -> str:
    """Wrap the text in a JSON object, if the tool's output schema needs one."""
    if tool.output_json_schema is None or parsed(text) is not None:
        return text
    return json.dumps({key: text}, ensure_ascii=False)


def _as_json(arguments: Json, written: str) -> str:
    """Return the arguments as JSON, in the model's own spelling if they are unchanged."""
    text = json.dumps(arguments, ensure_ascii=False)
    return written if text == json.dumps(parsed(written), ensure_ascii=False) else text
