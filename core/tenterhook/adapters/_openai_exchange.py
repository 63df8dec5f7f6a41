"""One turn's talk with an OpenAI Agents model: one request, and another each time a stop hook objects."""

from typing import Any

from agents import FunctionTool, ItemHelpers, ModelResponse
from openai.types.responses import ResponseFunctionToolCall

from tenterhook.adapters._openai_answers import messages_in, screened, text_of
from tenterhook.adapters._openai_input import outgoing, user_message
from tenterhook.adapters._openai_internals import agent_behind
from tenterhook.adapters._openai_pauses import close_turn, judge_early
from tenterhook.adapters._openai_run import Run
from tenterhook.adapters._openai_tools import Invoker
from tenterhook.adapters._shared import Json


class Exchange:
    """`request` has the arguments of `Model.get_response`, as they are to be sent next."""

    def __init__(self, run: Run, request: Json) -> None:
        self._run, self.request = run, request
        self._model = str(getattr(run.model, "model", None) or type(run.model).__name__)
        self._aside: list[Any] = []

    async def open(self) -> None:
        run, request = self._run, self.request
        await close_turn(run)
        run.end_if_halted()
        items = ItemHelpers.input_to_new_input_list(request["input"])
        request["input"] = await outgoing(run, items, bool(request["previous_response_id"]))
        await run.session.before_model(self._model)

    async def screen(self, response: ModelResponse) -> None:
        schema = self.request["output_schema"]
        is_typed = schema is not None and not schema.is_plain_text()
        response.output = await screened(
            self._run.session, self._model, response.output, response.usage, is_typed
        )

    async def accept(self, response: ModelResponse) -> bool:
        """Make the response ready for the SDK, or else the request that sends the model back to work."""
        messages = messages_in(response.output)
        if any(item.type in ("function_call", "mcp_approval_request") for item in response.output):
            await self._judge(response)
        elif messages:
            objection = await self._stop(text_of(messages[-1]))
            if objection is not None:
                await self._send_back(response, objection)
                return False
            await self._run.forget()
        return True

    async def _stop(self, answer: str) -> str | None:
        run = self._run
        return await run.session.stop(
            answer,
            continued=run.notes.continued,
            messages=list(self.request["input"]),
            subagent=bool(run.agent_id),
        )

    async def _send_back(self, response: ModelResponse, objection: str) -> None:
        run, request = self._run, self.request
        run.notes.continued = True
        run.context.usage.add(response.usage)  # the SDK counts only the response that it gets
        if request["conversation_id"] or request["previous_response_id"]:
            request["input"] = [user_message(objection)]
            if request["previous_response_id"]:
                request["previous_response_id"] = response.response_id
        else:
            said = [*response.to_input_items(), user_message(objection)]
            self._aside += said
            request["input"] = [*request["input"], *said]
        await run.session.before_model(self._model)

    async def _judge(self, response: ModelResponse) -> None:
        run = self._run
        tools = {
            tool.qualified_name: tool for tool in self.request["tools"] if isinstance(tool, FunctionTool)
        }
        handoffs = {handoff.tool_name for handoff in self.request["handoffs"]}
        calls = [item for item in response.output if isinstance(item, ResponseFunctionToolCall)]
        if calls and self._aside:
            run.notes.asides[calls[0].call_id] = self._aside
        run.handoff_id = next((call.call_id for call in calls if _name_of(call) in handoffs), "")
        run.calls_model_next = run.agent.tool_use_behavior == "run_llm_again"
        shown = {}
        for call in calls:
            tool = tools.get(_name_of(call))
            if tool is not None and isinstance(invoker := tool.on_invoke_tool, Invoker):
                shown[id(call)] = await judge_early(run, invoker.tool, call)
                run.calls_model_next &= agent_behind(tool) is None
        response.output = [shown.get(id(item), item) for item in response.output]
        if run.waiting:
            run.calls_model_next = False
            await run.save()
        elif len(shown) == len(calls):
            # While `needs_approval` is a function, the SDK would pause for arguments that are not JSON.
            for tool in tools.values():
                tool.needs_approval = False


def _name_of(call: ResponseFunctionToolCall) -> str:
    """A deferred tool without a namespace is called with its own name for one."""
    return call.name if call.namespace in (None, "", call.name) else f"{call.namespace}.{call.name}"
