"""Defines `Hooks`: a set of plugins, and the ways to put events to them."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any

from tenterhook._engine.blocking import resolve
from tenterhook._engine.dispatch import Ask, Dispatch, Validate, Veto
from tenterhook._engine.engine import MAX_CONTINUATIONS, Engine, Notify, log_note
from tenterhook._engine.registry import Impl
from tenterhook._engine.tool_call import ToolCall
from tenterhook._errors import TenterhookError
from tenterhook._events import Event, PreToolUse, StateBlock
from tenterhook._loading.discovery import store_for
from tenterhook._loading.plugin import add_plugins
from tenterhook._loading.setup import Setup
from tenterhook._outcome import Outcome, ToolReply
from tenterhook._stores import FileStore, ProgramStore, Store

_Run = Callable[[dict[str, Any]], Any]


class Hooks:
    """Calls exactly these plugins, in this order. `Hooks.load()` finds the installed ones instead.

    A plugin is a module, an object, a class, one `@hookimpl` function or the name of an installed one.
    `settings` has a table for each plugin that needs one, under that name or the name of its class.
    """

    def __init__(
        self,
        plugins: Iterable[object] = (),
        *,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        max_continuations: int = MAX_CONTINUATIONS,
        store: Store | str | None = None,
    ) -> None:
        if isinstance(plugins, str):
            raise TypeError(f"Hooks takes a list of plugins, as in Hooks([{plugins!r}]).")
        self._engine, self._is_closed = Engine(), False
        self._engine.max_continuations = max_continuations
        self._engine.store = ProgramStore() if store is None else store_for(store)
        add_plugins(self._engine, [(plugin, None) for plugin in plugins], settings)

    @classmethod
    def load(
        cls,
        config: str | os.PathLike[str] | None = None,
        *,
        project_dir: str | os.PathLike[str] | None = None,
        enable: Iterable[str] = (),
        disable: Iterable[str] = (),
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        store: Store | str | None = None,
    ) -> Hooks:
        """Load the installed and local plugins, as config arranges them.

        `config` takes the place of the project's file, which is otherwise sought upward from
        `project_dir`. `enable`, `disable` and `settings` (a table for each plugin) rank with flags. A wrong
        or untrusted config raises `TenterhookError`; a plugin that cannot load blocks every prompt and call.
        """
        setup = Setup(config, project_dir, enable, disable, settings=settings, store=store)
        if setup.untrusted is not None:
            raise setup.untrusted
        if store is None and type(setup.engine.store) is FileStore:
            setup.engine.store = ProgramStore()
        return hooks_from(setup, cls)

    def register(self, plugin: object, name: str | None = None) -> None:
        """Add a plugin after those already here."""
        add_plugins(self._engine, [(plugin, name)])

    def implements(self, *hooks: str) -> bool:
        """Say whether any plugin implements one of these hooks."""
        return self._engine.registry.implements(*hooks)

    def only(self, *hooks: str) -> Hooks:
        """Return the same plugins and state, with every hook but these left out."""
        return hooks_without(self, [impl for impl in self._engine.registry.impls if impl.hook not in hooks])

    def state(self, session_id: str, owner: str, *, dry_run: bool = False) -> StateBlock:
        """Lock a JSON dict, as `event.state()` does for a plugin, whose name is its `owner`."""
        return self._engine.state(session_id, owner, dry_run=dry_run)

    def close(self, *, notify: Notify | None = None) -> None:
        """Call the `teardown` hooks, once. Failures go to `notify`, or else to the "tenterhook" logger."""
        if not self._is_closed:
            self._is_closed = True
            self._engine.collect("teardown", notify or log_note)

    def dispatch(
        self,
        event: Event,
        *,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
        approved: bool = False,
        rewrite: bool = True,
        veto: Veto | None = None,
    ) -> Outcome:
        """Put one event to the plugins.

        :param ask: Called with the outcome when a call needs approval; only `True` approves. If it
            raises, so does this method, and observers see nothing yet.
        :param notify: Called with each notice and error as it happens, perhaps on another thread.
        :param resume: The outcome that `ask` was given before it raised. The call carries on from the
            question, and after a yes the gates judge it again: a block wins, and a new question is left
            open. An outcome that let the call run is judged again too, and a block stands.
        :param approved: The person has approved this input already, so a rewrite makes the call a question.
            With `resume`, that is the answer, and `ask` gets only a new question.
        :param rewrite: False if the hooks have rewritten this already, so that it is only judged.
        :param veto: For a host that cannot carry out every outcome. It is called with one that no plugin
            blocks, before the person is asked. A reason that it returns blocks the event.
        """
        if resume is not None and _is_settled(resume, event) and resume.blocked:
            return resume
        dispatch = Dispatch(
            self._engine,
            event,
            notify=notify,
            ask=ask,
            resume=resume,
            approved=approved,
            rewrite=rewrite,
            veto=veto,
        )
        return dispatch.run()

    async def adispatch(
        self,
        event: Event,
        *,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
        approved: bool = False,
        rewrite: bool = True,
        veto: Veto | None = None,
    ) -> Outcome:
        """Do as `dispatch` does. Async hookimpls run on this loop, and sync ones on a thread."""
        if resume is not None and _is_settled(resume, event) and resume.blocked:
            return resume
        dispatch = Dispatch(
            self._engine,
            event,
            notify=notify,
            ask=ask,
            resume=resume,
            approved=approved,
            rewrite=rewrite,
            veto=veto,
        )
        return await _run_async(dispatch)

    def call_tool(
        self,
        event: PreToolUse,
        run: _Run,
        *,
        validate: Validate | None = None,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
    ) -> ToolReply:
        """Take one call through the hooks before it, the tool, and the hooks after it.

        :param run: Called with the final input. It returns a response or a `ToolResult`; an exception
            becomes a `PostToolUseFailure`.
        :param validate: Called with the input before any hook and after each rewrite. It raises
            `ToolError` to refuse it.
        """
        call = ToolCall(event)
        if invalid := call.invalid(validate):
            return ToolReply(after=self.dispatch(invalid, notify=notify), is_error=True)
        if resume is not None and _is_settled(resume, event):
            before = resume
        else:
            dispatch = Dispatch(self._engine, event, notify=notify, ask=ask, resume=resume, validate=validate)
            before = dispatch.run()
        if before.blocked:
            return ToolReply(before=before, is_error=True)
        try:
            response = resolve(run(call.start(before)))
        except KeyboardInterrupt as error:
            self.dispatch(call.interrupted(error), notify=notify)
            raise
        except (Exception, SystemExit) as error:
            return ToolReply(
                before=before, after=self.dispatch(call.failed(error), notify=notify), is_error=True
            )
        return ToolReply(before=before, after=self.dispatch(call.returned(response), notify=notify))

    async def acall_tool(
        self,
        event: PreToolUse,
        run: _Run,
        *,
        validate: Validate | None = None,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
    ) -> ToolReply:
        """Do as `call_tool` does. If `run` or `ask` returns an awaitable, it is awaited on this loop."""
        from tenterhook._engine.awaiting import INTERRUPTIONS
        from tenterhook._engine.threads import detach

        call = ToolCall(event)
        if invalid := call.invalid(validate):
            return ToolReply(after=await self.adispatch(invalid, notify=notify), is_error=True)
        if resume is not None and _is_settled(resume, event):
            before = resume
        else:
            dispatch = Dispatch(self._engine, event, notify=notify, ask=ask, resume=resume, validate=validate)
            before = await _run_async(dispatch)
        if before.blocked:
            return ToolReply(before=before, is_error=True)
        try:
            response = await _run_tool(run, call.start(before))
        except INTERRUPTIONS as error:
            interrupted = call.interrupted(error)
            detach(lambda: self.dispatch(interrupted, notify=notify))  # the caller will await no more
            raise
        except (Exception, SystemExit) as error:
            after = await self.adispatch(call.failed(error), notify=notify)
            return ToolReply(before=before, after=after, is_error=True)
        return ToolReply(before=before, after=await self.adispatch(call.returned(response), notify=notify))


def engine_of(hooks: Hooks) -> Engine:
    """Return the engine inside `hooks`, for tenterhook's own agent and commands."""
    return hooks._engine  # noqa: SLF001 - `Hooks` has no public member that is not for users


def hooks_from(setup: Setup, kind: type[Hooks] = Hooks) -> Hooks:
    """Return the hooks that `setup` loaded, or raise its first error."""
    if setup.errors:
        raise setup.errors[0]
    return _with_engine(setup.engine, kind)


def hooks_without(hooks: Hooks, impls: Collection[Impl]) -> Hooks:
    """Return the same plugins and state, less some hookimpls."""
    engine = copy.copy(engine_of(hooks))
    engine.registry = engine.registry.without(impls)
    return _with_engine(engine, Hooks)


def _with_engine(engine: Engine, kind: type[Hooks]) -> Hooks:
    hooks = kind()
    hooks._engine = engine  # noqa: SLF001 - as in `engine_of`
    return hooks


def _is_settled(resume: Outcome, event: Event) -> bool:
    """Say whether a resumed outcome is final, and so has been observed already."""
    if not isinstance(event, PreToolUse) or resume.tool_name != event.tool_name:
        raise TenterhookError("Only a PreToolUse can be resumed, and only with its own outcome.")
    return resume.decision != "ask"


async def _run_async(dispatch: Dispatch) -> Outcome:
    from tenterhook._engine.awaiting import Awaiting  # asyncio is slow to import

    await Awaiting(dispatch).run()
    return dispatch.draft.outcome(for_host=True)


async def _run_tool(run: _Run, tool_input: dict[str, Any]) -> Any:
    from tenterhook._engine.threads import in_thread

    response = (
        run(tool_input) if inspect.iscoroutinefunction(run) else await in_thread(lambda: run(tool_input))
    )
    return await response if isinstance(response, Awaitable) else response
