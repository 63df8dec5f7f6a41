"""Hands a client's event to the session's worker, and keeps the deadline. This is the relay's work.

Clients let the tool run when a hook crashes, is late or garbles its reply, so every path ends in an answer.
It imports only C modules, since `os`, `json` and `socket` would double its time, and nothing else of ours,
which may be broken.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import sys
import time

if sys.platform != "win32":
    import posix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, NoReturn

DEADLINE_SECONDS = 50.0
MARGIN_SECONDS = 10  # between an entry's deadline and the client's timeout, past which it lets the tool run
MAX_TIMEOUT_SECONDS = 3600  # the client's timeout for an event whose deadline a hook may extend
QUEUE_SECONDS = 1.0  # behind other events' hooks, after which an event gets a process of its own
REMEMBER_SECONDS = 10.0  # for which a worker keeps a verdict for a second entry
GRACE_SECONDS = 2.0  # for a worker to greet us, or to end after its answer
READY_SECONDS = 4.0  # past the deadline, for its fallback: we have no other way to withhold output
TICK_SECONDS = 0.1
MAX_INPUT_BYTES = 600_000_000  # more than the longest string of a client that runs on Node
MAX_PRINTED_BYTES = 20_000
MAX_LOG_BYTES = 100_000
BLOCK = 2  # the one exit status that blocks in every client

# The bytes of a session's lock file: two for the worker, and then a range for each event.
_TURN, _LOADING = 0, 1
_EVENT_RANGES, _BYTES_PER_EVENT = 2**20, 2**10  # a file system refuses an offset past its largest file
_LOADING_VARIABLES = (b"TENTERHOOK_", b"XDG_CONFIG_", b"HOME", b"PYTHONPATH")  # by how their names begin
_CANNOT_BE_BLOCKED = ("stop", "afteragent", "session", "subagent", "notif", "precomp")
# Imports leave nothing to collect, so the worker switches the collector on once its plugins are loaded.
_START_WORKER = """import gc, sys; gc.disable()
if sys.argv[1] not in sys.path: sys.path.append(sys.argv[1])
from tenterhook._process.worker import main; main()"""


def main(arguments: list[str]) -> "NoReturn":
    """Answer the event on stdin, and exit."""
    if sys.platform == "win32":
        _refuse(sys.stdin.buffer.read(), "it does not run on Windows itself. Install it inside WSL")
    posix.closerange(3, 256)  # a client would wait for a worker that held one of its pipes
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # were it ignored, we could not wait
    _signal.signal(_signal.SIGALRM, _time_out)
    payload = b""
    try:
        invocation = HookInvocation(arguments)
        payload = invocation.payload
        _relay(invocation)
    except Exception as error:
        _refuse(payload, f"{type(error).__name__}: {error}")


def _relay(invocation: "HookInvocation") -> "NoReturn":
    queue = Queue(invocation)
    for attempt in _attempts(invocation, queue):
        answer = attempt.ask()
        # Until a worker has sent its fallback no plugin has seen the event, so another may take it.
        if answer is not None or attempt.fallback is not None or attempt.is_late:
            break
    if isinstance(answer, str):
        _refuse(invocation.payload, answer)
    if answer is None:
        cause = attempt.kill_worker()
        if attempt.fallback is None:
            _refuse(invocation.payload, cause)
        (status, *streams), placeholder, _ = attempt.fallback
        stdout, stderr = (text.replace(placeholder, _printable(cause).encode()) for text in streams)
    else:
        status, stdout, stderr = answer
    if status == 0 and attempt.fallback is not None:  # with another status, stderr is a part of the reply
        stderr = attempt.output()
    _exit(status, stdout, stderr)


def _attempts(invocation: "HookInvocation", queue: "Queue") -> "Iterator[Attempt]":
    """Yield a connection to each worker that may answer, in the order in which to try them."""
    queue.join()
    # If another entry's copy of the event got a process of its own, the verdict is there.
    if queue.find_overflow() and (attempt := Attempt(invocation, queue)).connect():
        yield attempt
    queue.wait_for_turn()
    if (attempt := Attempt(invocation, queue)).connect():
        yield attempt
    for _ in range(2):
        attempt = Attempt(invocation, queue)
        attempt.start_worker()
        yield attempt


class HookInvocation:
    """What the client gave us, and the little that we need to understand of it."""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        seconds = parse_deadline(self.option("--deadline")) or DEADLINE_SECONDS
        self.deadline = time.monotonic() + seconds
        # Only an entry that has a name was installed with the long timeout.
        longest = MAX_TIMEOUT_SECONDS - MARGIN_SECONDS if self.option("--entry") else 0
        self.spare_seconds = max(longest - seconds, MARGIN_SECONDS / 2)
        """By how much the deadline can still be extended, after a tool or at a stop."""
        self.payload = _read_input(seconds)
        try:
            self.directory = posix.getcwd()
        except OSError:  # the agent has deleted it
            self.directory = "/"

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)

    def extend_deadline(self, seconds: float) -> None:
        granted = min(seconds, self.spare_seconds)
        self.spare_seconds -= granted
        self.deadline += granted

    def values(self, flag: str) -> list[str]:
        """List the values that are given for a flag. The worker reports any mistake."""
        found = []
        for word, following in zip(self.arguments, [*self.arguments[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name == flag:
                found.append(value if equals else following)
        return found

    def option(self, flag: str) -> str:
        values = self.values(flag)
        return values[-1] if values else ""


class Queue:
    """Makes a session's events take turns, by locking bytes of one file. Our locks end when we exit."""

    def __init__(self, invocation: HookInvocation) -> None:
        self._invocation = invocation
        self._file: int | None = None
        self._session: str | None = None
        self._is_copy = False
        self._event = 0
        """The byte that is locked while this event is judged. The next is, once its deadline is extended."""
        self.address: str | None = None
        """The name of the worker's socket, or None if no worker can be kept."""
        self.is_overflow = False
        """Whether that worker is for this event alone."""

    def join(self) -> None:
        """Open the session's lock file, and wait while another entry is having the same event judged."""
        try:
            if (session := _session_address(self._invocation)) is None or not _enter_workers_folder():
                return
            self._file = posix.open(f"{session}.lock", posix.O_RDWR | posix.O_CREAT, 0o600)
            self._event = self._find_event_range()
            self._is_copy = not self._lock(self._event)
            if not self._is_copy or self._wait_for_first_copy():
                self._session = session
        except OSError:
            return

    def find_overflow(self) -> bool:
        """Aim at the worker for this event alone, and say whether there is one."""
        if self._session is None:
            return False
        self.address, self.is_overflow = f"{self._session}-{self._event:x}", True
        return posix.access(f"{self.address}.sock", posix.F_OK)

    def wait_for_turn(self) -> None:
        """Aim at the session's worker, unless other events' hooks keep it busy for too long."""
        if self._session is None:
            return
        invocation = self._invocation
        # A copy waits longer, since only that worker has its verdict.
        patience = min(REMEMBER_SECONDS if self._is_copy else QUEUE_SECONDS, invocation.seconds_left() / 2)
        while patience > 0 and time.monotonic() < invocation.deadline:
            if self._lock(_TURN, TICK_SECONDS):
                self.address, self.is_overflow = self._session, False
                return
            if not self._is_locked(_LOADING):
                patience -= TICK_SECONDS
        self._lockf(_TURN, posix.F_ULOCK)  # in case it came just as the timer rang

    def mark_loading(self, is_loading: bool) -> None:
        """Tell the others whether the worker is loading its plugins, which a new one would do no sooner."""
        if self.address is not None and not self.is_overflow:
            self._lockf(_LOADING, posix.F_LOCK if is_loading else posix.F_ULOCK)

    def mark_extended(self) -> None:
        if self.address is not None:
            self._lock(self._event + 1)

    def _find_event_range(self) -> int:
        """Return the start of a range that we share only with other entries' copies of this event."""
        invocation = self._invocation
        entry = _hash(f"{invocation.option('--host')} {invocation.option('--entry') or 'user'}".encode())
        number = _hash(invocation.payload[:50_000] + invocation.payload[-50_000:]) % _EVENT_RANGES + 1
        # If our own entry is there already, the same call has been made twice at once.
        while not self._lock(number * _BYTES_PER_EVENT + 2 + entry % (_BYTES_PER_EVENT - 2)):
            number += 1
        return number * _BYTES_PER_EVENT

    def _wait_for_first_copy(self) -> bool:
        """Wait for as long as the same payload may take for another entry. Return False at our deadline."""
        invocation = self._invocation
        while (started := time.monotonic()) < invocation.deadline:
            if self._lock(self._event, TICK_SECONDS):
                return True
            if self._is_locked(self._event + 1):
                invocation.extend_deadline(time.monotonic() - started)
        return False

    def _lock(self, byte: int, seconds: float = 0) -> bool:
        try:
            _signal.setitimer(_signal.ITIMER_REAL, seconds)
            self._lockf(byte, posix.F_LOCK if seconds else posix.F_TLOCK)
            _signal.setitimer(_signal.ITIMER_REAL, 0)
        except (TimeoutError, BlockingIOError, PermissionError):
            return False
        except OSError:
            _signal.setitimer(_signal.ITIMER_REAL, 0)
            raise
        return True

    def _is_locked(self, byte: int) -> bool:
        try:
            self._lockf(byte, posix.F_TEST)
        except (BlockingIOError, PermissionError):
            return True
        return False

    def _lockf(self, byte: int, command: int) -> None:
        assert self._file is not None
        posix.lseek(self._file, byte, 0)
        posix.lockf(self._file, command, 1)


def _session_address(invocation: HookInvocation) -> str | None:
    """Name the worker that all entries share if they have one session, installation and choice of plugins."""
    session = _guess_json_field(invocation.payload, b"session_id", b"sessionId", b"conversation_id")
    if not (session := session or invocation.option("--client-pid")):
        return None
    # By inode, since a folder has many spellings. With this file's time, so that an upgraded relay never
    # meets an older worker.
    folders = [posix.stat(path.rpartition("/")[0]).st_ino for path in (sys.executable, __file__)]
    installation = (folders, sys.hexversion, posix.stat(__file__).st_mtime, _python_options())
    flags = [invocation.values(flag) for flag in ("--config", "--enable", "--disable")]
    variables = sorted(item for item in posix.environ.items() if item[0].startswith(_LOADING_VARIABLES))
    return f"{_hash(ascii((session, installation, flags, variables)).encode()):016x}"


def _python_options() -> list[str]:
    """List the options by which the Python of `tenterhook hook` sees other packages than a plain one."""
    options: list[str] = []
    if sys.flags.no_site:  # this is relay.py, whose options are only for its own sake
        return options
    if sys.flags.ignore_environment and (b"PYTHONPATH" in posix.environ or b"PYTHONHOME" in posix.environ):
        options.append("-E")
    if sys.flags.no_user_site and sys.prefix == sys.base_prefix:
        options.append("-s")
    return options


def _enter_workers_folder() -> bool:
    """Go where no socket's path is too long. Return False if someone else could have put a socket there."""
    _make_folder(workers_folder())
    posix.chdir(workers_folder())
    found = posix.stat(".")
    return found.st_uid == posix.geteuid() and not found.st_mode & 0o077


class Attempt:
    """One try at getting an answer, from a worker that is running or from a new one."""

    def __init__(self, invocation: HookInvocation, queue: Queue) -> None:
        self._invocation, self._queue = invocation, queue
        self._channel = _socket.socket(_socket.AF_UNIX)
        self._pid = 0
        self._is_child = False
        self._printed = _scratch_file()  # not a pipe, which would kill a background job that outlives us
        self._activity = "starting"
        self.fallback: tuple[tuple[int, bytes, bytes], bytes, str] | None = None
        """A safe reply, the placeholder for the cause in it, and the words for a missed deadline."""
        self.is_late = False

    def connect(self) -> bool:
        if self._queue.address is None:
            return False
        try:
            self._channel.settimeout(GRACE_SECONDS)
            self._channel.connect(f"{self._queue.address}.sock")
            self._pid = receive(self._channel)
        except (OSError, EOFError):
            return False
        return True

    def start_worker(self) -> None:
        self._queue.mark_loading(True)
        posix.closerange(256, 65536)  # the rest of the client's pipes. Some systems take long over this
        self._channel, theirs = _socket.socketpair()
        environment = dict(posix.environ)
        # A relative entry would have Python import from the working directory, which may be a stranger's.
        entries = environment.get(b"PYTHONPATH", b"").split(b":")
        environment[b"PYTHONPATH"] = b":".join(entry for entry in entries if entry.startswith(b"/"))
        streams = (theirs.fileno(), _scratch_file(), self._printed)
        self._pid = posix.posix_spawn(
            sys.executable,
            [sys.executable, "-P", *_python_options(), "-c", _START_WORKER, __file__.rsplit("/", 3)[0]],
            environment,
            file_actions=[(posix.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)],
            setsigdef=(_signal.SIGALRM, _signal.SIGIO),
            setsigmask=(),
        )
        self._is_child = True
        theirs.close()

    def ask(self) -> tuple[int, bytes, bytes] | str | None:
        """Return the reply, or why the event is unreadable, or None if the worker died or was late."""
        invocation, channel = self._invocation, self._channel
        lifeline, _ = posix.pipe()  # which closes when we die, and so ends a worker that is still at it
        descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in (self._printed, lifeline))
        job = {
            "arguments": invocation.arguments,
            "payload": invocation.payload,
            "seconds": invocation.seconds_left(),
            "spare_seconds": invocation.spare_seconds,
            "environment": posix.environ,
            "directory": invocation.directory,
            "address": self._queue.address,
            "is_overflow": self._queue.is_overflow,
            "ran_site": not sys.flags.no_site,
        }
        try:
            channel.settimeout(invocation.seconds_left() + READY_SECONDS)
            channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
            send(channel, job)
            while True:
                kind, value = receive(channel)
                if kind == "answer":
                    answer, stays = value
                    if not stays:
                        self._wait_for_exit()
                    return answer  # type: ignore[no-any-return]
                if kind == "activity":
                    self._activity = value
                elif kind == "fallback":
                    self.fallback = value
                elif kind == "loaded":
                    self._queue.mark_loading(False)
                elif kind == "extension":
                    invocation.extend_deadline(value)
                    self._queue.mark_extended()
                channel.settimeout(invocation.seconds_left())
        except (OSError, EOFError, ValueError) as error:
            self.is_late = isinstance(error, TimeoutError)
            return None

    def kill_worker(self) -> str:
        """Make sure that the worker is dead, and say what became of it. Its children are left running."""
        try:
            if not self._hangs_up(0.001):
                posix.kill(self._pid, _signal.SIGUSR2)  # which has it print where it is
                self._hangs_up(0.2)
            posix.kill(self._pid, _signal.SIGKILL)
            status = posix.waitstatus_to_exitcode(posix.waitpid(self._pid, 0)[1])
            fate = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        except OSError:  # an earlier relay started it
            fate = "died"
        lateness = self.fallback[2] if self.fallback else "no answer within the deadline"
        cause = f"{lateness if self.is_late else 'its process ' + fate} while {self._activity}"
        lines = self.output().decode(errors="replace").splitlines()
        log(cause, [line for line in lines if line.startswith('  File "')])
        return f"{cause}: {lines[-1]}" if lines and not self.fallback else cause

    def output(self) -> bytes:
        """Return the end of what the worker has printed for this event."""
        start = max(posix.fstat(self._printed).st_size - MAX_PRINTED_BYTES, 0)
        return posix.pread(self._printed, MAX_PRINTED_BYTES, start)

    def _wait_for_exit(self) -> None:
        """Wait for its exit handlers, and leave no zombie in a container whose first process reaps none."""
        if self._hangs_up(GRACE_SECONDS) and self._is_child:
            posix.waitpid(self._pid, 0)

    def _hangs_up(self, seconds: float) -> bool:
        self._channel.settimeout(seconds)
        try:
            while self._channel.recv(1 << 16):
                pass
        except OSError as error:
            return not isinstance(error, TimeoutError)
        return True


# What the worker and the other commands use too.


def send(channel: _socket.socket, message: "Any") -> None:
    data = marshal.dumps(message)
    channel.sendall(len(data).to_bytes(4) + data)


def receive(channel: _socket.socket) -> "Any":
    def read(size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := channel.recv(min(size - len(data), 1 << 18))):
                raise EOFError
            data += chunk
        return data

    return marshal.loads(read(int.from_bytes(read(4))))


def parse_deadline(text: str) -> float | None:
    """Return the seconds that `--deadline` gives, or None if they are not above 0 and up to a day."""
    is_valid = text.replace(".", "", 1).isdecimal() and 0 < float(text) <= 86400
    return float(text) if is_valid else None


def data_dir() -> str:
    state, home = (posix.environ.get(name, b"") for name in (b"XDG_STATE_HOME", b"HOME"))
    base = state if state.startswith(b"/") else (home or b"/dev/null") + b"/.local/state"
    return base.decode(sys.getfilesystemencoding(), "surrogateescape") + "/tenterhook"


def workers_folder() -> str:
    return f"{data_dir()}/workers"


def log_path() -> str:
    return f"{data_dir()}/failures.log"


def log(heading: str, details: list[str]) -> None:
    """Add an entry to the failure log. The caller sees to it that there is no secret in the text."""
    path = log_path()
    entry = "\n".join([f"{time.strftime('%Y-%m-%d %H:%M:%S')} {heading}", *details])
    try:
        _make_folder(data_dir())
        if posix.access(path, posix.F_OK) and posix.stat(path).st_size > MAX_LOG_BYTES:
            posix.rename(path, f"{path}.1")
        with open(posix.open(path, posix.O_WRONLY | posix.O_CREAT | posix.O_APPEND, 0o600), "ab") as file:
            file.write(entry.encode(errors="replace")[:MAX_PRINTED_BYTES] + b"\n\n")
    except OSError:
        pass


# The client's pipes.


def _read_input(seconds: float) -> bytes:
    """Read what arrives on stdin in time, up to the limit."""
    data = bytearray()
    posix.set_blocking(0, True)
    try:
        _signal.setitimer(_signal.ITIMER_REAL, seconds)
        while len(data) < MAX_INPUT_BYTES and (chunk := posix.read(0, 1 << 16)):
            data += chunk
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    except TimeoutError:
        pass
    return bytes(data)


def _refuse(payload: bytes, cause: str) -> "NoReturn":
    """Block, for want of a reply. At a stop that would mean "go on working", so only tell the person."""
    text = _printable(cause).rstrip(".")
    message = f"tenterhook failed: {text}{'' if text.endswith('?') else '.'} "
    message += "The person can run `tenterhook doctor`."
    event = _event_name(payload).lower()
    if any(word in event for word in _CANNOT_BE_BLOCKED):
        _exit(0, b'{"systemMessage": "%s"}' % message.encode(), b"")
    _exit(BLOCK, b"", f"{message}\n".encode())


def _event_name(payload: bytes) -> str:
    import json  # only when all else has failed

    try:
        fields = dict(json.loads(payload))
    except (ValueError, TypeError, RecursionError):
        return _guess_json_field(payload, b"hook_event_name", b"hookEventName")
    unnamed = "stop" if "stopReason" in fields else ""  # as Copilot sends it
    return str(fields.get("hook_event_name") or fields.get("hookEventName") or unnamed)


def _guess_json_field(payload: bytes, *keys: bytes) -> str:
    """Return the text after the first mention of one of these keys. It may be a nested key's."""
    places = [place for key in keys if (place := payload.find(b'"%s"' % key)) >= 0]
    if not places:
        return ""
    words = payload[min(places) : min(places) + 1000].split(b'"')
    return words[3].decode(errors="replace") if len(words) > 3 else ""


def _printable(text: str) -> str:
    """Make text fit for a terminal, and for a JSON string as it stands."""
    return "".join(each if each.isprintable() and each != "\\" else "?" for each in text.replace('"', "'"))


def _exit(status: int, stdout: bytes, stderr: bytes) -> "NoReturn":
    for descriptor, data in ((1, stdout), (2, stderr)):
        try:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        except OSError:
            continue
    if sys.platform == "win32":
        sys.exit(status)
    posix._exit(status)  # without flushing what `sitecustomize` may have printed


# Stand-ins for modules that are slow to import.


def _time_out(*_: object) -> None:
    raise TimeoutError


def _hash(data: bytes) -> int:
    return int.from_bytes(data) % 0xC96C5795D7870F43


def _make_folder(path: str) -> None:
    if not posix.access(path, posix.F_OK):
        _make_folder(path.rpartition("/")[0] or "/")
        try:  # noqa: SIM105 - it needs contextlib
            posix.mkdir(path, 0o700)
        except FileExistsError:
            pass


def _scratch_file() -> int:
    for folder in (posix.environ.get(b"TMPDIR") or b"/tmp", b"/tmp"):
        path = b"%s/tenterhook-%s" % (folder, posix.urandom(8).hex().encode())
        try:
            descriptor = posix.open(path, posix.O_RDWR | posix.O_CREAT | posix.O_EXCL | posix.O_APPEND, 0o600)
            posix.unlink(path)
            return descriptor
        except OSError:
            continue
    return posix.open("/dev/null", posix.O_RDWR)
