"""Hooks for the anthropic SDK's tool runner, which shows us tool calls and nothing else."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from anthropic.lib import tools as sdk
from anthropic.tools import BetaToolsetCallContext, ToolsetUsageError

from tenterhook import Hooks, ToolError
from tenterhook.adapters._call import Call, Json, Passing
from tenterhook.adapters._guard import Guard, Options, Session, run_now

__all__ = ["guard_tools"]


def guard_tools(
    hooks: Hooks, runnables: Iterable[Any], /, *, session_id: str | None = None, **options: Unpack[Options]
) -> list[Any]:
    """The same tools, sync or async, with every call going through `hooks`. Pass them to `tool_runner`.

    They share one session, so call this once per conversation. Raw definitions, such as server tools,
    are never run by the runner and come back as they are.
    """
    guard, session_id = Guard(hooks, "anthropic", options), session_id or str(uuid.uuid4())
    guarded = [tool if isinstance(tool, Mapping) else _wrap(tool, guard, session_id) for tool in runnables]
    if not any(isinstance(tool, _Toolset | _AsyncToolset) for tool in guarded):  # their members are unlisted
        guard.check_names([tool.name for tool in guarded if isinstance(tool, _Guarded)])
    return guarded


def _wrap(tool: object, guard: Guard, session_id: str) -> "_Guarded":
    for kind, wrapper, blocking in (
        (sdk.BetaFunctionTool | sdk.BetaBuiltinFunctionTool, _Tool, True),
        (sdk.BetaAsyncFunctionTool | sdk.BetaAsyncBuiltinFunctionTool, _AsyncTool, False),
        (sdk.BetaRunnableToolset, _Toolset, True),
        (sdk.BetaAsyncRunnableToolset, _AsyncToolset, False),
    ):
        if isinstance(tool, kind):
            return wrapper(tool, Session(guard, blocking=blocking, session_id=session_id))
    raise TypeError(f"{tool!r} is not a tool. Decorate a function with @beta_tool or @beta_async_tool.")


class _Guarded:
    def __init__(self, tool: Any, session: Session) -> None:
        self._tool, self._session = tool, session

    def __getattr__(self, name: str) -> Any:
        if name == "_tool":  # a copy that is still being built
            raise AttributeError(name)
        return getattr(self._tool, name)

    def to_dict(self) -> Any:
        return self._tool.to_dict()

    async def _call(self, name: str, arguments: object, call_id: str | None, *leading: object) -> Any:
        if not isinstance(arguments, Mapping):
            raise TypeError(f"Input must be a dictionary, got {type(arguments).__name__}")

        async def run(final: Json) -> Any:
            try:
                content = self._tool.call(*leading, final)
                return _listed(content if self._session.blocking else await content)
            except ToolsetUsageError as error:
                raise Passing(error) from None
            except sdk.ToolError as error:
                raise ToolError(str(error)) from error

        # The runner keeps a function tool's `tool_use` id to itself.
        reply = await Call(self._session, name, arguments, call_id or str(uuid.uuid4())).run(run)
        if reply.is_error or reply.after is None:
            raise sdk.ToolError(reply.text)
        blocks = reply.after.tool_response
        if not isinstance(blocks, list):
            return reply.text
        # The API refuses an empty text block, which is what a rewrite leaves of all but the first.
        blocks = [*(_block(block) for block in blocks), _block(reply.feedback)]
        return [block for block in blocks if block.get("type") != "text" or block["text"].strip()]


def _listed(content: Any) -> Any:
    """Blocks may come from a generator, which hooks could not read."""
    return list(content) if isinstance(content, Iterable) and not isinstance(content, str | dict) else content


def _block(item: Any) -> Json:
    return item if isinstance(item, dict) else {"type": "text", "text": str(item)}


class _Tool(_Guarded, sdk.BetaBuiltinFunctionTool):
    def call(self, input: object) -> Any:
        return run_now(self._call(self.name, input, None))


class _AsyncTool(_Guarded, sdk.BetaAsyncBuiltinFunctionTool):
    async def call(self, input: object) -> Any:
        return await self._call(self.name, input, None)


class _Members(_Guarded):
    """To hooks, the browser toolset's `navigate` is "browser__navigate"."""

    async def _member(self, context: BetaToolsetCallContext, name: str, arguments: object) -> Any:
        call_id = context.tool_use.id if context.tool_use else None
        return await self._call(f"{self.toolset_name}__{name}", arguments, call_id, context, name)


class _Toolset(_Members, sdk.BetaRunnableToolset):
    def call(self, context: BetaToolsetCallContext, name: str, input: Mapping[str, object]) -> Any:
        return run_now(self._member(context, name, input))

    def close(self) -> None:
        super().close()
        self._tool.close()


class _AsyncToolset(_Members, sdk.BetaAsyncRunnableToolset):
    async def call(self, context: BetaToolsetCallContext, name: str, input: Mapping[str, object]) -> Any:
        return await self._member(context, name, input)

    async def close(self) -> None:
        await super().close()
        await self._tool.close()
