"""How long a worker stays for further events, and its wait for them."""

import os
import signal
import time
from contextlib import suppress
from typing import Any

from tenterhook._events import SessionEnd, SessionStart
from tenterhook._process.inputs import Inputs
from tenterhook._process.link import Link, die_after
from tenterhook._process.request import Request
from tenterhook._process.workers import Listener, Worker

IDLE_SECONDS = 30 * 60
CHECK_SECONDS = 1.0
SHELL_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "_")


class Lease:
    def __init__(self, address: str, environment: dict[bytes, bytes]) -> None:
        self._address = address
        self._environment = environment
        self._passing: set[bytes] = set()  # variables that are set anew for each event, and replace nothing
        self._listener: Listener | None = None
        self._client_pid = 0
        self._project_dir = ""
        self._is_told_to_end = False
        self._usual_handler: Any = None  # of SIGTERM, which during an event ends us at once
        self.inputs = Inputs()

    def keep(self, request: Request) -> bool:
        """Be where the session's next event will look. False if there is none, or we cannot."""
        event = request.events[0]
        if event.dry_run or isinstance(event, SessionEnd):
            return False
        if self._listener is None:
            self._client_pid, self._project_dir = int(request.options.client_pid or 0), event.project_dir
            self._passing = set(map(os.fsencode, (*SHELL_VARIABLES, *request.client.event_variables)))
            facts = (self._client_pid, event.host, event.session_id, event.project_dir, time.time())
            try:
                self._listener = Listener(self._address, Worker(os.getpid(), *facts))
            except OSError:
                return False
            os.register_at_fork(after_in_child=self._listener.close)
            with suppress(OSError):
                os.setpgid(0, 0)  # a client may end the group of the command that started us
        self._catch_termination()  # before the answer, after which we count as idle
        return True

    def adopt(self, environment: dict[bytes, bytes]) -> bool:
        """Take on an event's environment. False if a new process could have loaded anything else."""
        changed = {name for name, _ in environment.items() ^ self._environment.items()}
        if changed - self._passing or self.inputs.changed():
            return False
        for name in self._passing:
            if name in environment:
                os.environb[name] = environment[name]
            else:
                os.environb.pop(name, None)
        return True

    def covers(self, request: Request) -> bool:
        event = request.events[0]
        return event.project_dir == self._project_dir and not isinstance(event, SessionStart)

    def next_call(self) -> Link | None:
        """None when it is time to end."""
        listener = self._listener
        assert listener is not None
        idle_since = time.monotonic()
        self._catch_termination()
        try:
            while time.monotonic() - idle_since < IDLE_SECONDS and not self._is_told_to_end:
                die_after(CHECK_SECONDS)  # should a plugin's thread bring the interpreter to a halt
                if (channel := listener.accept(CHECK_SECONDS)) is not None:
                    with suppress(OSError, EOFError):  # it only wanted to know that we are here
                        if not self._is_told_to_end:
                            return Link.greet(channel)
                    channel.close()
                elif self.inputs.changed() or not (_is_alive(self._client_pid) and listener.is_in_place()):
                    break
            return None
        finally:
            signal.signal(signal.SIGTERM, self._usual_handler)
            self._usual_handler = None

    def _catch_termination(self) -> None:
        def end_soon(*_: object) -> None:
            self._is_told_to_end = True

        if self._usual_handler is None:
            self._usual_handler = signal.signal(signal.SIGTERM, end_soon) or signal.SIG_DFL

    def end(self) -> None:
        if self._listener is not None:
            self._listener.withdraw()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:  # it runs as somebody else
        pass
    return True
