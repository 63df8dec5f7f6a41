"""The cap on how often stop hooks may send an agent back to work."""

from tenterhook._engine.draft import Draft
from tenterhook._engine.engine import KERNEL, Engine
from tenterhook._errors import TenterhookError
from tenterhook._model.events import SubagentStop


def cap_continuations(engine: Engine, draft: Draft) -> None:
    """Count this stop, and turn a block past the cap into the end of the turn."""
    fields, limit = draft.fields, engine.max_continuations
    counter = "subagent continuations" if issubclass(draft.kind, SubagentStop) else "continuations"
    key = f"{counter}:{fields['agent_id'] or ''}"
    try:
        with engine.state(fields["session_id"], KERNEL, dry_run=fields["dry_run"]) as state:
            count = state.get(key, 0) if fields["stop_hook_active"] else 0
            state[key] = count if draft.verdict is None else count + 1
        problem = f"Gave up after {count} forced continuations" if count >= limit else None
    except (OSError, TenterhookError) as error:
        # Without a count only a first attempt is known to be under the cap.
        is_first = limit > 0 and not fields["stop_hook_active"]
        problem = None if is_first else f"Gave up, since continuations cannot be counted ({error})"
    if draft.verdict is not None and problem and not draft.halt:
        draft.halt = True
        draft.record(f"{problem}; the work is unfinished: {draft.verdict}", "error", draft.verdict.plugin)
