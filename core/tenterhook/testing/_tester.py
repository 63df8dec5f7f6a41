"""Runs chosen plugins in a home and a project of their own."""

import asyncio
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from tenterhook import (
    Event,
    Hooks,
    Outcome,
    PreToolUse,
    hookimpl,
    printable,
)
from tenterhook._engine.engine import Watcher
from tenterhook._errors import authors_traceback
from tenterhook._hooks import engine_of
from tenterhook._outcome import Decision
from tenterhook.agent import Agent
from tenterhook.testing._model import Reply, ScriptedModel

Settings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Conversation:
    """What happened on one prompt."""

    finished: bool
    reason: str | None
    """Why the work is unfinished."""
    calls: list[Outcome]
    """The verdict on each call that reached the gates."""
    results: list[str]
    """What the model read after each call."""
    requests: list[dict[str, Any]]
    """The body of each request to the model."""


class HookTester:
    """Puts events to exactly these plugins, in this order. A string names an installed plugin.

    A crashed guard blocks too, which would satisfy a test that expects a block. So a hook that fails
    raises `AssertionError`, unless `allow_errors` is set.

    :param settings: A table for each plugin, as in config: `{"large_output": {"threshold": 9}}`.
    :param async_host: Have `fire` and `bash` run hooks as an async framework does: async ones on an event
        loop, and sync ones on other threads, where an object that is tied to its own thread fails.
    """

    def __init__(
        self,
        *plugins: object,
        settings: Settings | None = None,
        allow_errors: bool = False,
        async_host: bool = False,
    ) -> None:
        root = Path(tempfile.mkdtemp(prefix="tenterhook-test-")).resolve()
        weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        self.project = root / "project"
        """The workspace and working directory, empty at first."""
        self._home = root / "home"
        self.project.mkdir()
        self._home.mkdir()
        self._allow_errors = allow_errors
        self._recorder = _Recorder()
        self._loop = None
        if async_host:  # one loop for all events, since a plugin may keep a client that is tied to it
            self._loop = asyncio.new_event_loop()
            weakref.finalize(self, self._loop.close)
        with self._isolated():
            self._hooks = Hooks(plugins, settings=settings)
            self._hooks.register(self._recorder, "tester")
        engine_of(self._hooks).watcher = self._recorder

    def fire(self, event: Event, *, answer: bool | None = None, expect: Decision | None = None) -> Outcome:
        """Dispatch one event. Its `cwd`, `project_dir` and `session_id` default to the tester's.

        :param answer: The person's answer to a question. By default there is nobody to ask.
        :param expect: Fail unless this is the decision.
        """
        __tracebackhide__ = True
        places = {
            name: self.project for name in ("cwd", "project_dir") if getattr(event, name) == os.getcwd()
        }
        event = event.replace(session_id=event.session_id or "test", **places)
        with self._isolated():
            if self._loop is None:
                outcome = self._hooks.dispatch(event, ask=_person(answer))
            else:
                outcome = self._loop.run_until_complete(self._hooks.adispatch(event, ask=_person(answer)))
        self._check([(event, outcome)])
        if expect not in (None, outcome.decision):
            raise AssertionError(f"Expected {expect}, but got:\n{_describe(event, outcome)}")
        return outcome

    def bash(self, command: str, *, answer: bool | None = None, expect: Decision | None = None) -> Outcome:
        """Fire `PreToolUse` for a command, which does not run."""
        __tracebackhide__ = True
        event = PreToolUse(tool_name="Bash", tool_input={"command": command})
        return self.fire(event, answer=answer, expect=expect)

    def write(
        self, path: str | Path, text: str, *, answer: bool | None = None, expect: Decision | None = None
    ) -> Outcome:
        """Fire `PreToolUse` for a `Write`, which is not made. A relative path starts at `project`."""
        __tracebackhide__ = True
        tool_input = {"file_path": str(self.project / path), "content": text}
        return self.fire(PreToolUse(tool_name="Write", tool_input=tool_input), answer=answer, expect=expect)

    def edit(
        self,
        path: str | Path,
        old: str,
        new: str,
        *,
        answer: bool | None = None,
        expect: Decision | None = None,
    ) -> Outcome:
        """Fire `PreToolUse` for an `Edit`, which is not made. A relative path starts at `project`."""
        __tracebackhide__ = True
        tool_input = {"file_path": str(self.project / path), "old_string": old, "new_string": new}
        return self.fire(PreToolUse(tool_name="Edit", tool_input=tool_input), answer=answer, expect=expect)

    def converse(self, *replies: Reply, prompt: str = "Go.", answer: bool | None = None) -> Conversation:
        """Take a `ScriptedModel`'s replies through the real loop. Calls that no plugin stops really run."""
        __tracebackhide__ = True
        model, earlier, results = ScriptedModel(replies), len(self._recorder.history), []

        def keep_result(record: dict[str, Any]) -> None:
            if record.get("source") == "tool":
                results.append(record["message"]["content"][0]["content"])

        with (
            self._isolated(),
            Agent(
                self._hooks,
                client=model.client(),
                model="scripted",
                ask=_person(answer),
                on_event=keep_result,
            ) as agent,
        ):
            result = agent.run(prompt)
        history = self._recorder.history[earlier:]
        self._check(history)
        calls = [outcome for event, outcome in history if isinstance(event, PreToolUse)]
        return Conversation(result.finished, result.reason, calls, results, model.requests)

    def report(self) -> str:
        """Describe every event so far, with what each plugin said about it."""
        return "\n".join(_describe(event, outcome) for event, outcome in self._recorder.history)

    def _check(self, history: list[tuple[Event, Outcome]]) -> None:
        __tracebackhide__ = True
        tracebacks, self._recorder.tracebacks = "".join(self._recorder.tracebacks), []
        for event, outcome in history:
            # Giving up is reported as an error, but no hook has failed.
            if outcome.errors and not (self._allow_errors or outcome.gave_up):
                raise AssertionError(
                    f"A hook failed:\n{_describe(event, outcome)}\n{printable(tracebacks)}".strip()
                )

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        with mock.patch.dict(os.environ, HOME=str(self._home)), chdir(self.project):
            for name in list(os.environ):
                if name.startswith(("XDG_", "TENTERHOOK_", "ANTHROPIC_", "CLAUDE_")):
                    del os.environ[name]
            yield


class _Recorder(Watcher):
    def __init__(self) -> None:
        self.history: list[tuple[Event, Outcome]] = []
        self.tracebacks: list[str] = []

    def failed(self, error: BaseException) -> None:
        self.tracebacks.append(authors_traceback(error))

    @hookimpl
    def observe(self, event: Event) -> None:
        self.history.append((event, event.outcome))


def _person(answer: bool | None) -> Callable[[Outcome], bool] | None:
    return None if answer is None else lambda outcome: answer


def _describe(event: Event, outcome: Outcome) -> str:
    call = f" {outcome.tool_name} {outcome.tool_input!r:.200}" if outcome.tool_name else ""
    decider = f" by {outcome.plugin}" if outcome.plugin else ""
    said = (f"    {note.plugin} ({note.kind}): {note}" for note in outcome.notes)
    return printable("\n".join([f"{event.hook_event_name}{call}: {outcome.decision}{decider}", *said]))
