"""A real Valkey or Redis on loopback. `make test-services` installs one."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import redis

TOOLS = Path(__file__).parents[3] / ".tools/valkey/bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    """It writes each change to disk, so its data outlives a `kill -9`."""

    def __init__(self, folder, *options):
        self._options = options
        path = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
        self._program = shutil.which("valkey-server", path=path) or shutil.which("redis-server", path=path)
        assert self._program, "these tests need valkey-server or redis-server: run `make test-services`"
        self.port = free_port()
        self._folder, self.url = folder, f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(connection_pool=redis.ConnectionPool.from_url(self.url))

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always".split()
        self.process = subprocess.Popen(
            [self._program, *options, *self._options], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        for _ in range(1000):
            try:
                return self.client.ping()
            except redis.ConnectionError:
                time.sleep(0.02)
        raise AssertionError("the server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def new_server(tmp_path_factory):
    started = []

    def start(*options, clustered=False):
        if clustered:
            options += ("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
        started.append(Server(tmp_path_factory.mktemp("valkey"), "--repl-diskless-sync-delay", "0", *options))
        started[-1].start()
        return started[-1]

    yield start
    for each in started:
        each.kill()


@pytest.fixture
def server(new_server):
    return new_server()
