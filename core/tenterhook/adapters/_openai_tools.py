"""An OpenAI Agents function tool, with the hooks around it."""

import copy
import json
from typing import Any

from agents import FunctionTool, RunContextWrapper, ToolTimeoutError, default_tool_error_function
from agents.tool import (
    default_tool_timeout_error_message,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from tenterhook import ToolError, ToolReply
from tenterhook.adapters import _openai_internals as internals
from tenterhook.adapters._openai_pauses import parsed, verdict
from tenterhook.adapters._openai_run import PARENT, Run, StoppedError, UnguardableError, current_run
from tenterhook.adapters._shared import Json, resolved, text_block
from tenterhook.hosts.frameworks import Call, Passing, Paused, keep_paused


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
