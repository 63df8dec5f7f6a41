"""A support agent behind HTTP. A worker remembers nothing, so any worker can take any request."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictBool, ValidationError
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.exceptions import AgentRunError, ToolFailed
from pydantic_ai.messages import ModelMessage
from redis.asyncio import Redis
from redis.exceptions import LockError, RedisError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ExceptionHandler

from tenterhook import Hooks
from tenterhook.adapters.pydantic_ai import capability

VALKEY_URL = os.environ["VALKEY_URL"]
ORDERS = {"acme": {1001: {"item": "kettle", "cents": 4900, "customer": "buyer@example.com"}}}

database = Redis.from_url(VALKEY_URL)
hooks = Hooks.load(Path(__file__).with_name("tenterhook.toml"), store=VALKEY_URL)


@dataclass
class Caller:
    tenant: str
    ticket: int


async def find_order(context: RunContext[Caller], order: int) -> dict[str, Any]:
    """Look an order up by its number."""
    orders = ORDERS.get(context.deps.tenant, {})
    if order not in orders:
        raise ToolFailed(f"There is no order {order}.")
    return orders[order]


async def refund(context: RunContext[Caller], order: int) -> str:
    """Refund an order in full."""
    cents = (await find_order(context, order))["cents"]
    # A request can fail after the refund and be sent again, so the order is paid back only once.
    is_new = await database.hsetnx(f"refunds:{context.deps.tenant}", str(order), cents)
    return f"Refunded {cents} cents." if is_new else "That order was refunded already."


agent = Agent(
    "anthropic:claude-sonnet-5-6",
    instructions="You help a shop's customers with their orders.",
    deps_type=Caller,
    tools=[find_order, refund],
    output_type=[str, DeferredToolRequests],  # lets a question pause the run
    capabilities=[capability(hooks, metadata=lambda context: {"tenant": context.deps.tenant})],
)


class Ticket(BaseModel):
    """What is kept between requests."""

    history: list[ModelMessage] = []
    waiting: set[str] = set()


class Turn(BaseModel, extra="forbid"):
    """A request: the customer's text, or the answers to the calls that are waiting."""

    text: str = ""
    approve: dict[str, StrictBool] = {}


async def take_turn(request: Request) -> JSONResponse:
    caller, turn = Caller(**request.path_params), Turn.model_validate_json(await request.body())
    if bool(turn.text) == bool(turn.approve):
        raise HTTPException(422, "Send either text or approve.")
    session = f"{caller.tenant}/{caller.ticket}"
    async with database.lock(f"busy:{session}", timeout=600, blocking=False):
        ticket = Ticket.model_validate_json(await database.get(f"ticket:{session}") or "{}")
        if turn.approve.keys() != ticket.waiting:
            raise HTTPException(409, f"The calls that wait for an answer are {sorted(ticket.waiting)}.")
        result = await agent.run(
            turn.text or None,
            deps=caller,
            conversation_id=session,  # the hooks' session, which the budget belongs to
            message_history=ticket.history,
            deferred_tool_results=DeferredToolResults(approvals=turn.approve) if turn.approve else None,
        )
        waiting = questions(result.output) if isinstance(result.output, DeferredToolRequests) else {}
        ticket = Ticket(history=result.all_messages(), waiting=set(waiting))
        await database.set(f"ticket:{session}", ticket.model_dump_json())
    return JSONResponse({"waiting": waiting} if waiting else {"answer": result.output})


def questions(paused: DeferredToolRequests) -> dict[str, Any]:
    return {
        call.tool_call_id: {
            "tool": call.tool_name,
            "arguments": call.args_as_dict(),
            "reason": paused.metadata[call.tool_call_id]["reason"],
        }
        for call in paused.approvals
    }


def failure(status: int, message: str) -> ExceptionHandler:
    """The exception's own text is only logged, since no hook has masked it."""

    def reply(request: Request, error: Exception) -> JSONResponse:
        logging.warning("%s: %r", request.url.path, error)
        return JSONResponse({"error": message}, status)

    return reply


app = Starlette(
    routes=[Route("/{tenant}/tickets/{ticket:int}", take_turn, methods=["POST"])],
    exception_handlers={
        HTTPException: lambda request, error: JSONResponse({"error": error.detail}, error.status_code),
        ValidationError: failure(422, 'Send {"text": "..."} or {"approve": {"ID": true}}.'),
        LockError: failure(409, "Another request is working on this ticket."),
        AgentRunError: failure(502, "The agent could not finish. Send the request again."),
        RedisError: failure(503, "The database cannot be reached."),
    },
)
