"""`Hooks`: a set of plugins, and the ways to put events to them."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tenterhook._engine.dispatch import HOOKS_FOR, KERNEL, Ask, Dispatch
from tenterhook._engine.registry import Registry
from tenterhook._engine.runner import Notify, Validate, resolve
from tenterhook._engine.tool_call import take_through
from tenterhook._errors import PluginError, TenterhookError
from tenterhook._loading.plugin import build
from tenterhook._loading.setup import Setup
from tenterhook._model.events import Event, PreToolUse
from tenterhook._model.outcome import Note, Outcome, ToolReply
from tenterhook._storage.documents import States

if TYPE_CHECKING:
    from tenterhook._engine.threads import Bridge

MAX_CONTINUATIONS = 8

Run = Callable[[dict[str, Any]], Any]


class Hooks:
    """Exactly these plugins, called in this order. `Hooks.load()` finds the installed ones instead.

    A plugin is a module, an object, a class or one `@hookimpl` function.
    """

    def __init__(self, plugins: Iterable[object] = (), *, max_continuations: int = MAX_CONTINUATIONS) -> None:
        self._registry = Registry()
        self._states = States()
        self._names: set[str] = {KERNEL}
        self._max_continuations = max_continuations
        self._agent_settings: Mapping[str, Any] = {}
        self._config_paths: tuple[str, ...] = ()
        self._unshown: list[str] = []  # notices from loading, which go out with the first event
        self._dispatch: Dispatch | None = None
        self._add([(plugin, None) for plugin in plugins])

    @classmethod
    def load(
        cls,
        config: str | os.PathLike[str] | None = None,
        *,
        project_dir: str | os.PathLike[str] | None = None,
        enable: Iterable[str] = (),
        disable: Iterable[str] = (),
    ) -> Hooks:
        """The installed and local plugins, as config arranges them.

        `config` takes the place of the project's file, which is otherwise sought upward from
        `project_dir`. `enable` and `disable` beat every file. A wrong or untrusted config raises
        `TenterhookError`; a plugin that cannot load blocks every prompt and call.
        """
        setup = Setup(config, project_dir, enable, disable)
        if setup.untrusted is not None:
            raise setup.untrusted
        return cls._from_setup(setup)

    @classmethod
    def _from_setup(cls, setup: Setup) -> Hooks:
        if setup.errors:
            raise setup.errors[0]
        hooks = cls(max_continuations=setup.agent.get("max_continuations", MAX_CONTINUATIONS))
        hooks._registry, hooks._agent_settings = setup.registry, setup.agent
        hooks._config_paths, hooks._unshown = setup.paths, list(setup.notices)
        hooks._names.update(name for name, plugin in setup.plugins.items() if plugin.enabled)
        return hooks

    def register(self, plugin: object, name: str | None = None) -> None:
        """Add a plugin after those already here."""
        self._add([(plugin, name)])

    def _add(self, plugins: list[tuple[object, str | None]]) -> None:
        built = {}
        try:
            for plugin, wanted in plugins:
                name = self._claim_name(wanted or getattr(plugin, "__name__", type(plugin).__name__))
                built[name] = build(plugin)
                self._registry.declare_hooks(built[name])
            for name, plugin in built.items():
                impls = self._registry.impls_of(plugin, name)
                if not impls and not hasattr(plugin, "tenterhook_hookspecs"):
                    raise PluginError("it has no @hookimpl.")
                self._registry.add(sorted(impls, key=lambda impl: impl.priority))
        except PluginError as error:
            raise PluginError(f"Plugin {name!r} cannot load: {error}") from None

    def _claim_name(self, wanted: str) -> str:
        name = wanted = wanted.rpartition(".")[2]
        if name in self._names:
            name = f"{wanted}-{len(self._names)}"
        self._names.add(name)
        return name

    def dispatch(
        self,
        event: Event,
        *,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
        approved: bool = False,
    ) -> Outcome:
        """Put one event to the plugins.

        :param ask: Called with the outcome when a call needs approval; only `True` approves. If it
            raises, so does this method, and observers see nothing yet.
        :param notify: Called with each notice and error as it happens, perhaps on another thread.
        :param resume: The outcome that `ask` was given before it raised. The call carries on from the
            question, and no earlier hook runs again. A settled outcome stands, and no hook runs.
        :param approved: The person has approved this input already, so a rewrite makes the call a question.
        """
        return self._run(event, ask, notify, resume, None, None, approved)

    async def adispatch(
        self,
        event: Event,
        *,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
        approved: bool = False,
    ) -> Outcome:
        """Like `dispatch`. Async hookimpls run on this loop; sync ones run on a thread and don't stall it."""
        return await self._arun(event, ask, notify, resume, None, approved)

    def call_tool(
        self,
        event: PreToolUse,
        run: Run,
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

        def fire(each: Event) -> Outcome:
            return self._run(each, ask, notify, resume if each is event else None, validate, None)

        async def dispatch(each: Event) -> Outcome:
            return fire(each)

        async def run_tool(tool_input: dict[str, Any]) -> Any:
            return resolve(run(tool_input), None)

        try:  # none of these suspends, so it needs no event loop
            take_through(event, validate, dispatch, run_tool, (KeyboardInterrupt,), fire).send(None)
        except StopIteration as done:
            reply: ToolReply = done.value
        return reply

    async def acall_tool(
        self,
        event: PreToolUse,
        run: Run,
        *,
        validate: Validate | None = None,
        ask: Ask | None = None,
        notify: Notify | None = None,
        resume: Outcome | None = None,
    ) -> ToolReply:
        """Like `call_tool`. If `run` or `ask` returns an awaitable, it is awaited on this loop."""
        from tenterhook._engine.threads import INTERRUPTIONS, detach, in_thread

        async def dispatch(each: Event) -> Outcome:
            return await self._arun(each, ask, notify, resume if each is event else None, validate)

        async def run_tool(tool_input: dict[str, Any]) -> Any:
            if inspect.iscoroutinefunction(run):
                return await run(tool_input)
            return await in_thread(lambda bridge: resolve(run(tool_input), bridge))

        def report(failure: Event) -> None:
            detach(lambda: self._run(failure, None, notify, None, None, None))

        return await take_through(event, validate, dispatch, run_tool, INTERRUPTIONS, report)

    async def _arun(
        self,
        event: Event,
        ask: Ask | None,
        notify: Notify | None,
        resume: Outcome | None,
        validate: Validate | None,
        approved: bool = False,
    ) -> Outcome:
        from tenterhook._engine.threads import in_thread

        def work(bridge: Bridge | None) -> Outcome:
            return self._run(event, ask, notify, resume, validate, bridge, approved)

        # A trip to a thread costs more than most dispatches, so it is made only for other people's code.
        if resume is not None:
            is_idle = resume.decision != "ask"
        else:
            hooks = HOOKS_FOR.get(getattr(event, "hook_event_name", ""))
            is_idle = hooks is not None and not self._registry.implements(*hooks, "observe")
        return work(None) if is_idle else await in_thread(work)

    def _run(
        self,
        event: Event,
        ask: Ask | None,
        notify: Notify | None,
        resume: Outcome | None,
        validate: Validate | None,
        bridge: Bridge | None,
        approved: bool = False,
    ) -> Outcome:
        if resume is not None:
            if not isinstance(event, PreToolUse) or resume.tool_name != event.tool_name:
                raise TenterhookError("Only a PreToolUse can be resumed, and only with its own outcome.")
            if resume.decision != "ask":
                return resume  # settled, and observed already
        self._dispatch = dispatch = Dispatch(self, event, notify, bridge, validate)
        if self._unshown:
            notices, self._unshown = self._unshown, []
            for notice in notices:
                dispatch.record(notice, "notice", KERNEL)
        return dispatch.run(ask, resume, approved)

    # For tenterhook's own agent and commands

    @property
    def _running(self) -> str | None:
        impl = self._dispatch.impl if self._dispatch else None
        return f"{impl.plugin}:{impl.hook}" if impl else None

    def _collect(self, hook: str, notify: Notify) -> list[Any]:
        """Everything that `agent_tools` or `cli_commands` hookimpls offer."""
        found: list[Any] = []
        for impl in self._registry.impls:
            if impl.hook == hook:
                try:
                    offer = resolve(impl.function(), None, impl.timeout)
                    if offer is not None:
                        found += list(offer) if isinstance(offer, Iterable) else [offer]
                except (Exception, SystemExit) as error:
                    notify(Note(impl.failure(error), "error", impl.plugin))
        return found
