"""Declares every hook: when it fires, what a result means, and what a failure does.

A hookimpl *fails* when it raises, calls `sys.exit`, returns a value that is not listed here, changes
the event in place, or is async and outlives its timeout.

    before a tool:  rewrite_input -> pre_tool_use -> [permission_request -> the person] -> observe
    after a tool:   rewrite_output -> post_tool_use | post_tool_use_failure -> observe
    a prompt:       rewrite_prompt -> user_prompt_submit -> observe
    an answer:      rewrite_answer -> post_model_call -> observe
    other events:   the hook -> observe
"""

from collections.abc import Iterable, Sequence
from typing import Any

from tenterhook._events import (
    Event,
    Notification,
    PermissionRequest,
    PostModelCall,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreModelCall,
    PreToolUse,
    ResultEvent,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    UserPromptSubmit,
)
from tenterhook._markers import hookspec, meaning_of
from tenterhook._outcome import Block


@hookspec(role="listen", on=SessionStart)
def session_start(event: SessionStart) -> None:
    """Fires when a session begins or resumes. Context goes to the model.

    Returns nothing. A failure is reported and the session goes on.
    """


@hookspec(role="rewrite", on=UserPromptSubmit, field="prompt")
def rewrite_prompt(event: UserPromptSubmit) -> str | Block | None:
    """Fires before any other hook sees a prompt. Each hookimpl gets the previous one's prompt.

    A string replaces the prompt. A `Block` or a failure rejects it.
    """


@hookspec(firstresult=True, role="gate", on=UserPromptSubmit)
def user_prompt_submit(event: UserPromptSubmit) -> str | Block | None:
    """Fires before the model sees a prompt.

    The first result rejects the prompt, and the person reads the reason. A failure rejects it too.
    """


@hookspec(firstresult=True, role="gate", on=PreModelCall)
def pre_model_call(event: PreModelCall) -> str | Block | None:
    """Fires before each request to the model, if some plugin implements it.

    The first result ends the run unfinished, before anything is spent. A failure does the same.
    """


@hookspec(role="filter", on=PostModelCall, field="text")
def rewrite_answer(event: PostModelCall) -> str | None:
    """Fires after each reply of the model, before anyone else sees its text. Every hookimpl runs.

    A string replaces `event.text`. A failure withholds it. Streams are held back while this is implemented.
    """


@hookspec(role="listen", on=PostModelCall)
def post_model_call(event: PostModelCall) -> None:
    """Fires after each reply of the model, with its text as rewritten and the tokens that it took.

    Returns nothing. A failure is reported.
    """


@hookspec(role="rewrite", on=PreToolUse, field="tool_input", asks=True)
def rewrite_input(event: PreToolUse) -> dict[str, Any] | Block | None:
    """Fires before any gate sees a call. Each hookimpl gets the previous one's input.

    A dict replaces the whole `tool_input`, approves nothing, and voids earlier allows. A `Block` or a
    failure blocks the call.
    """


@hookspec(firstresult=True, role="gate", on=PreToolUse, asks=True)
def pre_tool_use(event: PreToolUse) -> str | Block | None:
    """Fires with the final input, before the tool runs, even if a plugin has allowed the call.

    The first result blocks the call, and the model reads the reason. A failure blocks it too.
    """


@hookspec(firstresult=True, role="gate", on=PermissionRequest, asks=True)
def permission_request(event: PermissionRequest) -> str | Block | None:
    """Fires once when the person is about to be asked. `event.allow` answers yes in their place.

    The first result refuses the call without asking. A failure refuses it too.
    """


@hookspec(role="filter", on=ResultEvent, field="output")
def rewrite_output(event: PostToolUse | PostToolUseFailure) -> str | None:
    """Fires after a call, failed or not, before anything else sees its output. Every hookimpl runs.

    A string replaces `event.output`, and with it the text in `tool_response` or `error`. A failure
    withholds the output.
    """


@hookspec(firstresult=True, role="review", on=PostToolUse)
def post_tool_use(event: PostToolUse) -> str | Block | None:
    """Fires after a call that succeeded.

    The first result is an objection that the model reads with the output. A failure is reported and
    the other hookimpls go on.
    """


@hookspec(firstresult=True, role="review", on=PostToolUseFailure)
def post_tool_use_failure(event: PostToolUseFailure) -> str | Block | None:
    """Fires after a call that failed, timed out, was interrupted, or was invalid. Not after a block.

    The first result is an objection that the model reads with the error. A failure is reported and
    the other hookimpls go on.
    """


@hookspec(firstresult=True, role="review", on=Stop)
def stop(event: Stop) -> str | Block | None:
    """Fires when the agent thinks that it has finished.

    The first result becomes the next user message and the agent works on, up to `max_continuations`
    times a prompt. A `Block` with `halt` ends the turn as unfinished. A failure is reported and does
    not keep the agent working.
    """


@hookspec(role="listen", on=SubagentStart)
def subagent_start(event: SubagentStart) -> None:
    """Fires when a subagent begins. Context goes to the subagent.

    Returns nothing. A failure is reported.
    """


@hookspec(firstresult=True, role="review", on=SubagentStop)
def subagent_stop(event: SubagentStop) -> str | Block | None:
    """Fires when a subagent thinks that it has finished.

    The first result sends it back to work, up to `max_continuations` times for each subagent. A failure
    is reported and does not keep it working.
    """


@hookspec(role="listen", on=PreCompact)
def pre_compact(event: PreCompact) -> None:
    """Fires before a client shortens the conversation.

    Returns nothing. A failure is reported.
    """


@hookspec(role="listen", on=Notification)
def notification(event: Notification) -> None:
    """Fires when a client wants the person's attention.

    Returns nothing. A failure is reported.
    """


@hookspec(role="listen", on=SessionEnd)
def session_end(event: SessionEnd) -> None:
    """Fires when a session ends.

    Returns nothing. A failure is reported.
    """


@hookspec(role="observe", on=Event)
def observe(event: Event) -> None:
    """Fires last for every event, blocked or not, with the final `event.outcome`. Every hookimpl runs.

    Returns nothing, and may only `notify` and keep `state`. A failure is reported and changes nothing.
    """


@hookspec
def mask_text(event: Event, text: str) -> str | None:
    """Fires for each context, reason and notice that a plugin gives, and a prompt that a rewrite rejects.

    A string replaces the text. Each hookimpl gets the previous one's text. A failure withholds it.
    """


@hookspec
def hidden_paths(event: PreToolUse, paths: Sequence[str]) -> Iterable[str] | None:
    """Fires when the Grep of tenterhook's own agent is about to search the files of a folder.

    Returns those of the absolute paths that the search must leave out. A failure fails the search.
    """


@hookspec(role="collect")
def agent_tools() -> Iterable[object] | None:
    """Fires after `session_start` in tenterhook's own agent.

    Returns tools: typed functions with a docstring, or objects with `name`, `description`,
    `input_schema` and `call(tool_input)`. A failure is reported and costs only this plugin's tools.
    """


@hookspec(role="collect")
def cli_commands() -> Iterable[object] | None:
    """Fires when the `tenterhook` command lists its subcommands or meets one that it doesn't know.

    Returns click commands. A failure is reported and costs only this plugin's commands.
    """


@hookspec(role="listen")
def teardown() -> None:
    """Fires at `Hooks.close()` and when a worker ends, so that a plugin can close what it holds.

    Returns nothing. A failure is reported.
    """


def is_guarded(kind: type[Event]) -> bool:
    """Say whether such an event must be blocked when its hooks cannot answer."""
    meanings = filter(None, map(meaning_of, globals().values()))
    return any(each.takes(kind) and each.role.failure == "blocks" for each in meanings)
