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


class Server:
    """It writes each change to disk, so its data outlives a `kill -9`."""

    def __init__(self, folder):
        path = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
        self._program = shutil.which("valkey-server", path=path) or shutil.which("redis-server", path=path)
        assert self._program, "these tests need valkey-server or redis-server: run `make test-services`"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._folder, self.url = folder, f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(connection_pool=redis.ConnectionPool.from_url(self.url))

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always".split()
        self.process = subprocess.Popen(
            [self._program, *options], cwd=self._folder, stdout=subprocess.DEVNULL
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
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("valkey"))
    server.start()
    yield server
    server.kill()
