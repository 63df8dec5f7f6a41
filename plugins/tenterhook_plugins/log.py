"""Shows one line per tool call, with its verdict."""

from tenterhook import Event, PostToolUseFailure, PreToolUse, hookimpl, printable
from tenterhook.hosts import traits_of
from tenterhook_plugins._calls import is_replay, subject_of, was_invalid

_MAX_PREVIEW = 60


@hookimpl
def observe(event: Event) -> None:
    if is_replay() or traits_of(event.host).shows_calls:
        return
    if isinstance(event, PreToolUse):
        outcome = event.outcome
        answer = {True: ", approved", False: ", refused", None: ""}[outcome.answer]
        if outcome.decision == "ask" and not event.dry_run:
            answer = ", nobody to ask"
        who = f" ({outcome.plugin}{answer})" if outcome.plugin else ""
        event.notify(f"{_preview(event)} -> {outcome.decision}{who}")
    elif isinstance(event, PostToolUseFailure) and was_invalid(event):
        event.notify(f"{_preview(event)} -> {event.error_type.replace('_', ' ')}")


def _preview(event: PreToolUse | PostToolUseFailure) -> str:
    subject = subject_of(event.tool_input, event.cwd)
    if len(subject) > _MAX_PREVIEW:
        subject = subject[: _MAX_PREVIEW - 3] + "..."
    return printable(f"{event.tool_name}({subject})").replace("\n", "\\n")
