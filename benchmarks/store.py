"""Calls a second through the Redis store with 1, 2 and 4 processes, beside plain Redis round trips."""

import multiprocessing
import shutil
import socket
import statistics
import subprocess
import tempfile
import time

import redis

from tenterhook import Hooks, PreToolUse, hookimpl

CALLS, ROUNDS = 1000, 5


@hookimpl
def pre_tool_use(event):
    with event.state() as state:
        state["calls"] = state.get("calls", 0) + 1


def round_trips(url, session):
    client = redis.Redis.from_url(url)
    for _ in range(CALLS):
        client.incr(session)


def calls(url, session):
    hooks, event = Hooks([pre_tool_use], store=url), PreToolUse(tool_name="Pay", session_id=session)
    for _ in range(CALLS):
        assert not hooks.dispatch(event).blocked


def per_second(pool, work, url, sessions):
    started = time.perf_counter()
    pool.starmap(work, [(url, session) for session in sessions], chunksize=1)
    return CALLS * len(sessions) / (time.perf_counter() - started)


def measure(url, count):
    own, shared = [f"s{number}" for number in range(count)], ["shared"] * count
    with multiprocessing.Pool(count) as pool:
        per_second(pool, calls, url, own)  # imports and connections
        cases = [(round_trips, own), (calls, own), (calls, shared)]
        rounds = [[per_second(pool, work, url, sessions) for work, sessions in cases] for _ in range(ROUNDS)]
    plain, apart, together = (statistics.median(each) for each in zip(*rounds, strict=True))
    print(
        f"{count} processes: {plain:,.0f} round trips a second; {apart:,.0f} calls in separate sessions "
        f"({plain / apart:.1f} round trips each); {together:,.0f} in one ({plain / together:.1f})"
    )


def main():
    program = shutil.which("valkey-server") or "redis-server"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with tempfile.TemporaryDirectory() as folder:
        server = subprocess.Popen([*command, "--dir", folder], stdout=subprocess.PIPE, text=True)
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            for count in (1, 2, 4):
                measure(f"redis://127.0.0.1:{port}/0", count)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
