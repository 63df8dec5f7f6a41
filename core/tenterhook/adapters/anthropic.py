"""Hooks for the anthropic SDK: its tool runner shows us tool calls, and its client the model's."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from anthropic import Middleware
from anthropic.lib import tools as sdk
from anthropic.tools import BetaToolsetCallContext, ToolsetUsageError

from tenterhook import Hooks, ToolError
from tenterhook.adapters._anthropic_model import ModelGuard
from tenterhook.adapters._shared import Json, content_of
from tenterhook.hosts.frameworks import Call, Guard, Options, Passing, Session, run_blocking

__all__ = ["guard_tools", "middleware"]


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


def middleware(hooks: Hooks, *, session_id: str | None = None, **options: Unpack[Options]) -> Middleware:
    """Puts prompts, model calls and answers to `hooks`. Pass it to `client.with_middleware`, last.

    It is one session, so call this once per conversation, with the `session_id` of its tools. A rejected
    prompt or a refused model call raises `tenterhook.hosts.frameworks.StoppedError`.
    """
    return ModelGuard(Guard(hooks, "anthropic", options), session_id or str(uuid.uuid4()))


def _wrap(tool: object, guard: Guard, session_id: str) -> "_Guarded":
    for kind, wrapper in (
        (sdk.BetaFunctionTool | sdk.BetaBuiltinFunctionTool, _Tool),
        (sdk.BetaAsyncFunctionTool | sdk.BetaAsyncBuiltinFunctionTool, _AsyncTool),
        (sdk.BetaRunnableToolset, _Toolset),
        (sdk.BetaAsyncRunnableToolset, _AsyncToolset),
    ):
        if isinstance(tool, kind):
            return wrapper(tool, guard, session_id)
    raise TypeError(f"{tool!r} is not a tool. Decorate a function with @beta_tool or @beta_async_tool.")


class _Guarded:
    _blocking = True

    def __init__(self, tool: Any, guard: Guard, session_id: str) -> None:
        self._tool, self._guard, self._session_id = tool, guard, session_id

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
                return _listed(content if self._blocking else await content)
            except ToolsetUsageError as error:
                raise Passing(error) from None
            except sdk.ToolError as error:
                raise ToolError(str(error)) from error

        session = Session(self._guard, self._session_id, blocking=self._blocking)
        # The runner keeps a function tool's `tool_use` id to itself.
        reply = await Call(session, name, arguments, call_id or str(uuid.uuid4())).run(run)
        if reply.is_error:
            raise sdk.ToolError(reply.text)
        return content_of(reply)


def _listed(content: Any) -> Any:
    """Blocks may come from a generator, which hooks could not read."""
    return list(content) if isinstance(content, Iterable) and not isinstance(content, str | dict) else content


class _Tool(_Guarded, sdk.BetaBuiltinFunctionTool):
    def call(self, input: object) -> Any:
        return run_blocking(self._call(self.name, input, None))


class _AsyncTool(_Guarded, sdk.BetaAsyncBuiltinFunctionTool):
    _blocking = False

    async def call(self, input: object) -> Any:
        return await self._call(self.name, input, None)


class _Members(_Guarded):
    """To hooks, the browser toolset's `navigate` is "browser__navigate"."""

    async def _member(self, context: BetaToolsetCallContext, name: str, arguments: object) -> Any:
        call_id = context.tool_use.id if context.tool_use else None
        return await self._call(f"{self.toolset_name}__{name}", arguments, call_id, context, name)


class _Toolset(_Members, sdk.BetaRunnableToolset):
    def call(self, context: BetaToolsetCallContext, name: str, input: Mapping[str, object]) -> Any:
        return run_blocking(self._member(context, name, input))

    def close(self) -> None:
        super().close()
        self._tool.close()


class _AsyncToolset(_Members, sdk.BetaAsyncRunnableToolset):
    _blocking = False

    async def call(self, context: BetaToolsetCallContext, name: str, input: Mapping[str, object]) -> Any:
        return await self._member(context, name, input)

    async def close(self) -> None:
        await super().close()
        await self._tool.close()
