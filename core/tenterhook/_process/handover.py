"""The relay's work: it hands an event to a worker, and owns the deadline and the client's pipes.

Clients let the tool run when a hook crashes, is late or garbles its reply, so every path ends in an answer.
It imports only C modules, since `os`, `json` and `socket` would double its time, and nothing else of ours,
which may be broken.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

MAX_PAYLOAD_BYTES = 32_000_000
DEADLINE_SECONDS = 50.0
MARGIN_SECONDS = 10  # between an entry's deadline and the client's timeout, past which it lets the tool run
GRACE_SECONDS = 2.0  # for a worker to greet us, or to end after its answer
READY_SECONDS = 5.0  # past the deadline, for its fallback: we have no other way to withhold output
MAX_PRINTED_BYTES = 20_000
MAX_LOG_BYTES = 100_000
BLOCK = 2  # the one exit status that blocks in every client
START_WORKER = """import sys
if sys.argv[1] not in sys.path: sys.path.append(sys.argv[1])
from tenterhook._process.worker import main; main()"""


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


def _read_input(seconds: float) -> bytes:
    """All that arrives in time, or a little more than the limit."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    data = bytearray()
    _signal.signal(_signal.SIGALRM, give_up)
    posix.set_blocking(0, True)
    try:
        _signal.setitimer(_signal.ITIMER_REAL, seconds)
        while len(data) <= MAX_PAYLOAD_BYTES and (chunk := posix.read(0, 1 << 16)):
            data += chunk
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    except TimeoutError:
        pass
    return bytes(data)


class Call:
    """What the client gave us, and the little that we need to understand of it."""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        seconds = self.option("--deadline")
        is_valid = seconds.replace(".", "", 1).isdecimal() and 0 < float(seconds) <= 86400
        self.deadline = time.monotonic() + (float(seconds) if is_valid else DEADLINE_SECONDS)
        self.payload = _read_input(self.seconds_left())
        try:
            self.directory = posix.getcwd()
        except OSError:  # the agent has deleted it
            self.directory = "/"

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)

    def option(self, flag: str) -> str:
        found = ""
        for word, following in zip(self.arguments, [*self.arguments[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name == flag:
                found = value if equals else following
        return found

    def glimpse(self, *names: str) -> str:
        """The text after the first mention of one of these keys. It is quick, but may be a nested key's."""
        words = self.payload[:10_000].decode(errors="replace").split('"')
        return next((value for key, value in zip(words, words[2:], strict=False) if key in names), "")

    def event_name(self) -> str:
        import json  # only when all else has failed

        try:
            fields = dict(json.loads(self.payload))
        except (ValueError, TypeError, RecursionError):
            return self.glimpse("hook_event_name", "hookEventName")
        return str(fields.get("hook_event_name") or fields.get("hookEventName"))


class Worker:
    """One try at getting an answer, from the worker at `address` or from a new one."""

    def __init__(self, call: Call, address: str | None) -> None:
        self.call, self.address = call, address
        self.channel = _socket.socket(_socket.AF_UNIX)
        self.pid = 0
        self.printed = _scratch_file()  # not a pipe, which would kill a background job that outlives us
        self.fallback: tuple[bytes, bytes, str] | None = None
        self.activity = "starting"
        self.is_child = self.is_late = False

    def connect(self) -> bool:
        try:
            self.channel.settimeout(GRACE_SECONDS)
            self.channel.connect(f"{self.address}.sock")
            self.pid = receive(self.channel)
        except (OSError, EOFError):
            return False
        return True

    def start(self) -> None:
        self.channel, theirs = _socket.socketpair()
        environment = dict(posix.environ)
        # A relative entry would have Python import from the working directory, which may be a stranger's.
        entries = environment.get(b"PYTHONPATH", b"").split(b":")
        environment[b"PYTHONPATH"] = b":".join(entry for entry in entries if entry.startswith(b"/"))
        options = ["-P"]
        if not sys.flags.no_site:  # run by `tenterhook hook`, whose installer may have chosen these
            options += ["-E"] * sys.flags.ignore_environment + ["-s"] * sys.flags.no_user_site
        streams = (theirs.fileno(), _scratch_file(), self.printed)
        self.pid = posix.posix_spawn(
            sys.executable,
            [sys.executable, *options, "-c", START_WORKER, __file__.rsplit("/", 3)[0]],
            environment,
            file_actions=[(posix.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)],
            setsigdef=(_signal.SIGALRM, _signal.SIGIO),
            setsigmask=(),
        )
        self.is_child = True
        theirs.close()

    def ask(self) -> "tuple[int, bytes] | str | None":
        """An exit status and a reply, or why the event is unreadable, or None if it died or was late."""
        call, channel = self.call, self.channel
        lifeline, _ = posix.pipe()  # which closes when we die, and so ends a worker that is still at it
        descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in (self.printed, lifeline))
        try:
            channel.settimeout(call.seconds_left() + READY_SECONDS)
            channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
            surroundings = (posix.environ, call.directory, self.address, not sys.flags.no_site)
            send(channel, (call.arguments, call.payload, call.seconds_left(), *surroundings))
            while True:
                kind, value = receive(channel)
                if kind == "answer":
                    answer, stays = value
                    if not stays:
                        self._see_off()
                    return answer  # type: ignore[no-any-return]
                if kind == "fallback":
                    self.fallback = value
                elif kind == "activity":
                    self.activity = value
                else:
                    call.deadline += value
                channel.settimeout(call.seconds_left())
        except (OSError, EOFError, ValueError) as error:
            self.is_late = isinstance(error, TimeoutError)
            return None

    def _see_off(self) -> None:
        """Wait for its exit handlers, and leave no zombie in a container whose first process reaps none."""
        if self._hangs_up(GRACE_SECONDS) and self.is_child:
            posix.waitpid(self.pid, 0)

    def _hangs_up(self, seconds: float) -> bool:
        self.channel.settimeout(seconds)
        try:
            while self.channel.recv(1 << 16):
                pass
        except OSError as error:
            return not isinstance(error, TimeoutError)
        return True

    def end(self) -> str:
        """Make sure that it is dead, and say what became of it. Its children are left in peace."""
        try:
            if not self._hangs_up(0.001):
                posix.kill(self.pid, _signal.SIGUSR2)  # which has it print where it is
                self._hangs_up(0.2)
            posix.kill(self.pid, _signal.SIGKILL)
            status = posix.waitstatus_to_exitcode(posix.waitpid(self.pid, 0)[1])
            fate = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        except OSError:  # an earlier relay started it
            fate = "died"
        lateness = self.fallback[2] if self.fallback else "no answer within the deadline"
        cause = f"{lateness if self.is_late else 'its process ' + fate} while {self.activity}"
        lines = self.output().decode(errors="replace").splitlines()
        log(cause, [line for line in lines if line.startswith('  File "')])
        return f"{cause}: {lines[-1]}" if lines and not self.fallback else cause

    def output(self) -> bytes:
        start = max(posix.fstat(self.printed).st_size - MAX_PRINTED_BYTES, 0)
        return posix.pread(self.printed, MAX_PRINTED_BYTES, start)


def data_dir() -> str:
    state, home = (posix.environ.get(name, b"") for name in (b"XDG_STATE_HOME", b"HOME"))
    base = state if state.startswith(b"/") else (home or b"/dev/null") + b"/.local/state"
    return base.decode(sys.getfilesystemencoding(), "surrogateescape") + "/tenterhook"


def log_path() -> str:
    return f"{data_dir()}/failures.log"


def workers_folder() -> str:
    return f"{data_dir()}/workers"


def _make_folder(path: str) -> None:
    if not posix.access(path, posix.F_OK):
        _make_folder(path.rpartition("/")[0] or "/")
        try:  # noqa: SIM105 - contextlib is slow to import
            posix.mkdir(path, 0o700)
        except FileExistsError:
            pass


def log(heading: str, details: list[str]) -> None:
    """Add to the failure log. The caller sees to it that there is no secret in the text."""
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


def _claim(call: Call) -> str | None:
    """The address of the session's worker, ours until we exit. None if it is busy, or cannot be kept."""
    if not call.option("--client-pid").isdecimal():
        return None
    folder = workers_folder()
    try:
        # With this file's time, so that an upgraded relay never meets an older worker.
        session = call.glimpse("session_id", "sessionId", "conversation_id")
        key = ascii((sys.executable, posix.stat(__file__).st_mtime, call.arguments, session))
        address = f"{int.from_bytes(key.encode()) % 0xC96C5795D7870F43:016x}"
        _make_folder(folder)
        posix.chdir(folder)  # from here, no socket's path is too long
        found = posix.stat(".")
        if found.st_uid != posix.geteuid() or found.st_mode & 0o077:
            return None
        posix.lockf(posix.open(f"{address}.lock", posix.O_RDWR | posix.O_CREAT, 0o600), posix.F_TLOCK, 0)
    except OSError:
        return None
    return address


def _relay(call: Call) -> "NoReturn":
    address = _claim(call)
    worker = Worker(call, address)
    answer = worker.ask() if address and worker.connect() else None
    # Until a worker has sent its fallback no plugin has seen the event, so another may take it.
    for _ in range(2):
        if answer is None and worker.fallback is None and not worker.is_late:
            worker = Worker(call, address)
            worker.start()
            answer = worker.ask()
    if isinstance(answer, str):
        _refuse(call, answer)
    if answer is None:
        cause = worker.end()
        if worker.fallback is None:
            _refuse(call, cause)
        reply, placeholder, _ = worker.fallback
        _leave(0, reply.replace(placeholder, _plain(cause).encode()), worker.output())
    status, reply = answer
    if status == BLOCK:
        _leave(BLOCK, stderr=reply)
    _leave(0, reply, worker.output() if reply or worker.fallback else b"")


def _refuse(call: Call, cause: str) -> "NoReturn":
    """With no reply to give, block. But at a stop that would mean "go on working"."""
    plain = _plain(cause).rstrip(".")
    message = f"tenterhook failed: {plain}{'' if plain.endswith('?') else '.'} "
    message += "The person can run `tenterhook doctor`."
    event = call.event_name().lower()
    if any(word in event for word in ("stop", "afteragent", "session", "subagent", "notif", "precomp")):
        _leave(0, b'{"systemMessage": "%s"}' % message.encode())
    _leave(BLOCK, stderr=f"{message}\n".encode())


def _plain(text: str) -> str:
    """Fit for a terminal, and for a JSON string as it stands."""
    return "".join(each if each.isprintable() and each != "\\" else "?" for each in text.replace('"', "'"))


def _leave(status: int, stdout: bytes = b"", stderr: bytes = b"") -> "NoReturn":
    for descriptor, data in ((1, stdout), (2, stderr)):
        try:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        except OSError:
            continue
    posix._exit(status)


def main(arguments: list[str]) -> "NoReturn":
    posix.closerange(3, 256)  # a client would wait for a worker that held one of its pipes
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # were it ignored, we could not wait
    try:
        call = Call(arguments)
    except Exception as error:
        _leave(BLOCK, stderr=f"tenterhook failed: its input cannot be read: {error}.\n".encode())
    try:
        _relay(call)
    except Exception as error:
        _refuse(call, f"{type(error).__name__}: {error}")
