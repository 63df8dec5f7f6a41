"""Works out `event.script`, once for all plugins, and keeps it the same from a shell call to its result.

By the time of its result, a call may have moved the agent to another folder and changed what its own
wildcards match. So what its paths stand for is stored before it runs, since the result may reach another
process. A call that only reads stores nothing, and a result is parsed only if a hook asks about it.
"""

import hashlib
from binascii import crc32
from contextlib import suppress

from tenterhook._engine.engine import KERNEL, Engine
from tenterhook._engine.waiting import LEAVE_LOOP, Steps
from tenterhook._errors import TenterhookError
from tenterhook._events import Event, ResultEvent, StateBlock, ToolEvent
from tenterhook.shell import Script
from tenterhook.shell._script import needs_record, record, restore, script_of

# A call may never have a result, and a wildcard's record may be huge. Spread over several
# documents, such leftovers are read and written again by few of the later calls.
DOCUMENTS = 32
MAX_RECORDS = 16  # in each


class Scripts:
    """The scripts of one dispatch: one for each input that its call has had."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._parsed: dict[tuple[str, str], Script] = {}

    def get(self, event: ToolEvent) -> Script:
        """Return what the call runs, reads and writes. For a result, that is as it was before the call."""
        key = (event.tool_name, repr(event.tool_input))
        if key not in self._parsed:
            script = self._parse(event)
            if isinstance(event, ResultEvent) and _is_real_shell_call(event) and needs_record(script):
                script = self._as_recorded(event, script)
            self._parsed[key] = script
        return self._parsed[key]

    def prepare_for_async_hooks(self, event: Event) -> Steps:
        """Work out a result's script beforehand, since waiting for the store would stall their loop."""
        if isinstance(event, ResultEvent) and _is_real_shell_call(event):
            yield LEAVE_LOOP
            self.get(event)

    def record(self, event: ToolEvent) -> None:
        """Store where a call starts and what its paths stand for, if running it could change that."""
        if not (_is_real_shell_call(event) and needs_record(script := self.get(event))):
            return
        new = {"cwd": event.cwd, "accesses": record(script), "finished": False}
        key = _key(event)
        with suppress(OSError, TenterhookError), self._records(event, key) as records:  # the call goes on
            kept = [(other, each) for other, each in records.items() if not each["finished"]]
            records.clear()
            records.update([*kept, (key, new)][-MAX_RECORDS:])

    def _as_recorded(self, event: ResultEvent, script: Script) -> Script:
        key, found = _key(event), None
        with suppress(OSError, TenterhookError), self._records(event, key) as records:
            if found := records.get(key):
                found["finished"] = True  # but kept for now: two processes may get one result
        if not found:
            return script
        if found["cwd"] != event.cwd:
            event = event.replace(cwd=found["cwd"])
            script = self._parse(event)
        restore(script, found["accesses"], event.checkout)
        return script

    def _parse(self, event: ToolEvent) -> Script:
        wrappers, original = self._engine.registry.wrappers, event.original_input.get("command")
        return script_of(event.tool_name, event.tool_input, event.cwd, event.checkout, wrappers, original)

    def _records(self, event: ToolEvent, key: str) -> StateBlock:
        number = crc32(ascii(key).encode()) % DOCUMENTS
        return self._engine.state(event.session_id, f"{KERNEL}.calls.{number}", dry_run=False)


def _is_real_shell_call(event: ToolEvent) -> bool:
    return event.tool_name == "Bash" and not event.dry_run


def _key(event: ToolEvent) -> str:
    """Name a call, which some clients give no id. The command is hashed, since it may hold a secret."""
    digest = hashlib.sha256(ascii(event.tool_input.get("command")).encode()).hexdigest()
    return f"{event.agent_id or ''}:{event.tool_use_id}:{digest[:8]}"
