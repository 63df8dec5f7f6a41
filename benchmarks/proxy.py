"""What `tenterhook proxy` adds to a call of the official filesystem server, beside the direct connection."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_MS = 2.0
SIZES = {"600 bytes": (600, 1000), "1 MB": (1_000_000, 30)}  # and how many calls to time


class Connection:
    def __init__(self, command, folder):
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": folder},
        )
        about = {"name": "benchmark", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)

    def request(self, method, **params):
        self.process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        )
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def time_read(self, path):
        started = time.perf_counter()
        result = self.request("tools/call", name="read_text_file", arguments={"path": str(path)})
        milliseconds = (time.perf_counter() - started) * 1000
        assert len(result["content"][0]["text"]) == path.stat().st_size
        return milliseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", type=os.path.abspath, help="mcp-server-filesystem")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        server = [parser.parse_args().server, folder]
        pair = [
            Connection(each, folder)
            for each in (server, [sys.executable, "-m", "tenterhook", "proxy", *server])
        ]
        for name, (size, calls) in SIZES.items():
            (path := Path(folder, "notes.txt")).write_text("some text\n" * (size // 10))
            rounds = [[connection.time_read(path) for connection in pair] for _ in range(calls)]
            direct, proxied = map(statistics.median, zip(*rounds, strict=True))
            target = f" (target {TARGET_MS} ms)" if size == 600 else ""
            print(f"{name}: {direct:.2f} ms direct, {proxied / direct:.1f}x with the proxy, ", end="")
            print(f"which adds {proxied - direct:.2f} ms{target}")
            missed |= bool(target) and proxied - direct > TARGET_MS
        for connection in pair:
            connection.process.communicate()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
