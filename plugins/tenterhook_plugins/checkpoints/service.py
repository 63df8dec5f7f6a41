"""Runs the recorder in a child process, which does all the work on files.

Closing a file drops every POSIX lock that its process has on it, so the process that runs the hooks, which
may hold one of the project's databases, must never copy. And it can stop waiting for a child at any time.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import IO, Any, Literal, NamedTuple

from tenterhook import TenterhookError

_PACKAGES = ("tenterhook", "tenterhook_plugins", "pluggy", "importlib_metadata")
_START = f"import sys; sys.path += sys.argv[1:]; from {__package__}.recorder import serve; serve()"


class Origin(NamedTuple):
    """Where a request comes from."""

    session: str
    agent: str | None
    project: str
    """The root of the checkout in which the session began."""
    limits: tuple[float, float, float]
    deadline: float
    """When it stops waiting, by `time.monotonic`, which all processes share."""


class CallInfo(NamedTuple):
    """What the events before and after a tool have in common."""

    id: str
    text: str
    masked_text: str
    is_file_tool: bool
    background: bool


class Message(NamedTuple):
    """Text that waits for a session's next event, so that a late answer does not lose it."""

    kind: Literal["context", "notice", "problem"]
    text: str


@dataclass
class _Request:
    method: str
    caller: Origin
    arguments: tuple[object, ...]
    done: threading.Event = field(default_factory=threading.Event)
    result: Any = None
    failure: str = ""


class Service:
    """Passes requests to the child in order, from any thread. The first request starts it."""

    def __init__(self) -> None:
        # Without a fixed threshold, glibc keeps the memory of the large tables that a first snapshot needs.
        self._environment = {"MALLOC_MMAP_THRESHOLD_": "131072", **os.environ}
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        self.messages: dict[str, list[Message]] = {}  # by session
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._run, name="tenterhook-checkpoints", daemon=True)
        self._thread.start()

    def call(self, method: str, caller: Origin, *arguments: object, wait: bool = True) -> Any:
        """Return what a method of `Recorder` returns. After a `TimeoutError` it is still carried out."""
        self._requests.put(request := _Request(method, caller, arguments))
        if wait and not request.done.wait(caller.deadline - time.monotonic()):
            raise TimeoutError("saving takes too long")
        if request.failure:
            raise TenterhookError(request.failure)
        return request.result

    def close(self, timeout: float = 0) -> None:
        """Have the child exit once its work is done, and wait this long for that."""
        if self._pid == os.getpid():  # after a fork, the child is still the parent's
            self._requests.put(None)
            if timeout:
                self._thread.join(timeout)

    def _run(self) -> None:
        """Start a child for the first request, and another whenever one has died."""
        request = self._requests.get()
        while request:
            has_answered = False
            try:
                with self._start() as child:
                    assert child.stdin and child.stdout
                    while request:
                        self._exchange(request, child.stdin, child.stdout)
                        has_answered, request = True, self._requests.get()
                    pickle.dump(None, child.stdin)  # closing is not enough if a fork has a copy of the pipe
            except (OSError, EOFError, pickle.PickleError) as error:
                if request and not has_answered:  # otherwise a new child gets the request
                    request.failure = f"the process that saves files has failed: {error}"
                    request.done.set()
                    request = self._requests.get()

    def _exchange(self, request: _Request, to_child: IO[bytes], from_child: IO[bytes]) -> None:
        pickle.dump((request.method, request.caller, *request.arguments), to_child)
        to_child.flush()
        request.result, request.failure, messages = pickle.load(from_child)
        if messages:
            self.messages.setdefault(request.caller.session, []).extend(messages)
        request.done.set()

    def _start(self) -> "subprocess.Popen[bytes]":
        # It imports the very code that we run, and nothing from the working directory.
        folders = [os.path.dirname(sys.modules[name].__path__[0]) for name in _PACKAGES]
        folders += [folder for folder in sys.path if folder.endswith(("/site-packages", "/dist-packages"))]
        return subprocess.Popen(
            [sys.executable, "-I", "-S", f"-Xutf8={sys.flags.utf8_mode}", "-c", _START, *folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=self._environment,
            start_new_session=True,  # Ctrl-C is not meant for it
        )
