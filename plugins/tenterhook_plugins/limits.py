"""Limits each session's tool calls, its tokens, and the repeats of a call that keeps failing."""

import hashlib
import json
from typing import Any

from tenterhook import (
    Event,
    PostModelCall,
    PostToolUse,
    PostToolUseFailure,
    PreModelCall,
    PreToolUse,
    Stop,
    ToolEvent,
    UserPromptSubmit,
    hookimpl,
)
from tenterhook_plugins._calls import was_refused


class Limits:
    """Enforces the budgets, each of which is off until it is set.

    Args:
        max_tool_calls: How many calls may run.
        max_total_tokens: No request to the model starts once this many have been read and written.
        max_repeats: How often one call may fail before it is refused.
    """

    def __init__(
        self,
        max_tool_calls: int | None = None,
        max_total_tokens: int | None = None,
        max_repeats: int | None = None,
    ) -> None:
        for name, limit, least in (
            ("max_tool_calls", max_tool_calls, 0),
            ("max_total_tokens", max_total_tokens, 0),
            ("max_repeats", max_repeats, 1),
        ):
            if limit is not None and limit < least:
                raise ValueError(f"{name} must be {least} or more, not {limit}")
        self._max_calls, self._max_tokens, self._max_repeats = max_tool_calls, max_total_tokens, max_repeats

    @hookimpl
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        if self._max_calls is None and self._max_repeats is None:
            return None
        with event.state() as state:
            # Counted here, under the lock, so that calls side by side cannot all take the last place.
            # One that was paused for a question, or edited, comes by again and has its place already.
            judging, key = state.setdefault("judging", []), _call_key(event)
            if not (event.is_repeat or (event.tool_use_id and key in judging)):
                judging.append(key)
                state["calls"] = state.get("calls", 0) + 1
            calls, failures = state.get("calls", 0), state.get("failures", {}).get(_fingerprint(event), 0)
        if self._max_calls is not None and calls > self._max_calls:
            return (
                f"This session has used its {self._max_calls:,} tool calls (max_tool_calls). "
                "Answer with what you have, and say what is left to do."
            )
        if self._max_repeats is not None and failures >= self._max_repeats:
            return f"This same call has failed {failures} times (max_repeats). Try another way."
        return None

    @hookimpl
    def pre_model_call(self, event: PreModelCall) -> str | None:
        if self._max_tokens is None:
            return None
        with event.state() as state:
            tokens = state.get("tokens", 0)
        if tokens >= self._max_tokens:
            return f"This session has used {tokens:,} tokens of {self._max_tokens:,} (max_total_tokens)."
        return None

    @hookimpl
    def post_model_call(self, event: PostModelCall) -> None:
        if self._max_tokens is not None:
            with event.state() as state:
                state["tokens"] = state.get("tokens", 0) + event.input_tokens + event.output_tokens

    @hookimpl
    def observe(self, event: Event) -> None:
        if self._max_tokens is not None and isinstance(event, PreToolUse | Stop) and not event.dry_run:
            _report_uncounted_tokens(event)
        if isinstance(event, PreToolUse) and (self._max_calls is not None or self._max_repeats is not None):
            _settle(event)
        elif self._max_repeats is not None:
            _count_failures(event)


def _report_uncounted_tokens(event: Event) -> None:
    """Tell the person, once, if the model has answered and the host has told us of no tokens."""
    with event.state() as state:
        if state.get("tokens") or state.get("told_uncounted"):
            return
        state["told_uncounted"] = True
    event.notify(f"max_total_tokens limits nothing here, since the host {event.host} has reported no tokens.")


def _settle(event: PreToolUse) -> None:
    """Stop tracking a judged call, and take it off the count if it will not run."""
    with event.state() as state:
        if (key := _call_key(event)) in state.get("judging", ()):
            state["judging"].remove(key)
            if was_refused(event):
                state["calls"] -= 1


def _count_failures(event: Event) -> None:
    if isinstance(event, PostToolUseFailure) and not event.is_interrupt:
        with event.state() as state:
            failures = state.setdefault("failures", {})
            failures[_fingerprint(event)] = failures.get(_fingerprint(event), 0) + 1
    elif _resets_failures(event):
        with event.state() as state:
            state.pop("failures", None)
    elif isinstance(event, PostToolUse):
        with event.state() as state:
            state.get("failures", {}).pop(_fingerprint(event), None)


def _resets_failures(event: Event) -> bool:
    """Say whether this is an edit or a word from the person, after which a failing call may work."""
    if isinstance(event, UserPromptSubmit):
        return event.source == "user"
    return isinstance(event, PostToolUse) and bool(event.writes())


def _fingerprint(event: ToolEvent, tool_input: dict[str, Any] | None = None) -> str:
    """Return a key that is the same for calls that do the same, whatever a command's description."""
    given = event.tool_input if tool_input is None else tool_input
    arguments = given.get("command") if event.tool_name == "Bash" else given
    text = json.dumps([event.tool_name, arguments], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _call_key(event: ToolEvent) -> str:
    return f"{event.tool_use_id}:{_fingerprint(event, event.original_input)}"
