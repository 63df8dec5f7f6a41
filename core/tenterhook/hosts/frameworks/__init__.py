"""What an adapter for a Python agent framework builds on. Ours use nothing else.

guard = Guard(hooks, "my-framework", options)    # once
session = Session(guard, conversation_id)        # for each run
reply = await Call(session, name, arguments, call_id).run(tool)
"""

from tenterhook.hosts._sdk_copy import claim
from tenterhook.hosts.frameworks._blocking import run_blocking
from tenterhook.hosts.frameworks._call import Call, Passing
from tenterhook.hosts.frameworks._guard import Guard, Options
from tenterhook.hosts.frameworks._names import Names
from tenterhook.hosts.frameworks._paused import Paused, keep_paused, pack, take_paused, unpack
from tenterhook.hosts.frameworks._session import Session
from tenterhook.hosts.frameworks._stopped import StoppedError

__all__ = [
    "Call",
    "Guard",
    "Names",
    "Options",
    "Passing",
    "Paused",
    "Session",
    "StoppedError",
    "claim",
    "keep_paused",
    "pack",
    "run_blocking",
    "take_paused",
    "unpack",
]
