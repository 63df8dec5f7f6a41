"""A server on the official SDK, whose tool reports progress and asks a question of its own."""

from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("bank")


class Memo(BaseModel):
    memo: str


class Receipt(BaseModel):
    paid: int
    memo: str


@server.tool()
async def pay(amount: int, ctx: Context) -> Receipt | types.InputRequiredResult:
    await ctx.report_progress(1, 2)
    if ctx.protocol_version < "2026":
        return Receipt(paid=amount, memo=(await ctx.elicit("What for?", Memo)).data.memo)
    if ctx.request_state == "asked":
        return Receipt(paid=amount, memo=ctx.input_responses["memo"].content["memo"])
    form = types.ElicitRequestFormParams(message="What for?", requested_schema=Memo.model_json_schema())
    return types.InputRequiredResult(
        input_requests={"memo": types.ElicitRequest(params=form)}, request_state="asked"
    )


server.run()
