"""Keeps what a shell call means from before it runs until its result, which may reach another process.

By then the call may have moved the agent to another folder, and changed what its own wildcards match.
"""

from binascii import crc32
from contextlib import suppress

from tenterhook._engine.engine import KERNEL, Engine
from tenterhook._errors import TenterhookError
from tenterhook._events import ToolEvent

MAX_RECORDS = 100  # a call that the person refuses never has a result
_OWNER = f"{KERNEL}.calls"


def record_call(engine: Engine, event: ToolEvent) -> None:
    """Store where the call starts and what its paths stand for. If the store fails, the call goes on."""
    from tenterhook.shell._script import needs_record, record

    if not needs_record(event.script):
        return
    new = {"cwd": event.cwd, "accesses": record(event.script), "finished": False}
    with suppress(OSError, TenterhookError), engine.state(event.session_id, _OWNER, dry_run=False) as state:
        records = [each for each in state.items() if not each[1]["finished"]] + [(_key(event), new)]
        state.clear()
        state.update(records[-MAX_RECORDS:])


def restore_call(engine: Engine, event: ToolEvent) -> None:
    """Work out the dispatch's shared `script` as it was before the call. `event` must be a spare copy."""
    from tenterhook.shell._script import restore

    found = None
    with suppress(OSError, TenterhookError), engine.state(event.session_id, _OWNER, dry_run=False) as state:
        if found := state.get(_key(event)):
            found["finished"] = True  # but kept until the next call, since two processes may get one result
    if found:
        vars(event)["cwd"] = found["cwd"]
        restore(event.script, found["accesses"], event.checkout)


def _key(event: ToolEvent) -> str:
    """Some clients give a call no id. The command itself is not stored, since it may hold a secret."""
    checksum = crc32(ascii(event.tool_input.get("command")).encode())
    return f"{event.agent_id or ''}:{event.tool_use_id}:{checksum:08x}"
