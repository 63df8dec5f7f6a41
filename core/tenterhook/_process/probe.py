"""Puts a call to an installed command, as the client would. Nothing runs the call or stores it."""

import json
import os
import subprocess
import time
from collections.abc import Iterator

from tenterhook._process.plan import installer_of
from tenterhook._process.request import PROBE_REASON, PROBE_SESSION
from tenterhook.hosts import Client
from tenterhook.hosts.install import Finding


def probe(client: Client, command: str, deadline: float, remedy: str) -> Finding:
    installer = installer_of(client)
    payload = json.dumps(installer.probe(PROBE_SESSION)).encode()
    environment = {**os.environ, **dict.fromkeys(installer.project_variables, os.getcwd())}
    started = time.perf_counter()
    try:
        done = subprocess.run(
            command, shell=True, input=payload, env=environment, capture_output=True, timeout=deadline + 5
        )
    except subprocess.TimeoutExpired:
        return Finding("problem", f"`{command}` gave no answer to the probe. {remedy}")
    milliseconds = (time.perf_counter() - started) * 1000
    try:
        texts = list(_texts(json.loads(done.stdout)))
    except ValueError:
        texts = []
    if not texts:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-500:] or "nothing"
        return Finding("problem", f"`{command}` exited with {done.returncode} and said {said}\n{remedy}")
    # Only a block carries this reason, so it is proof in any client's shape of reply.
    reason = next((text for text in texts if PROBE_REASON in text), None)
    if reason is None:
        return Finding("problem", f"The probe met a failure: {max(texts, key=len)}")
    if not (gates := reason.partition(PROBE_REASON)[2].partition("\n")[0]):
        return Finding("problem", "The command works, but no plugin guards tool calls.")
    return Finding(
        "ok", f"the probe was blocked; a first call takes {milliseconds:.0f} ms, guarded by {gates}"
    )


def _texts(reply: object) -> Iterator[str]:
    if isinstance(reply, str):
        yield reply
    elif isinstance(reply, dict):
        for value in reply.values():
            yield from _texts(value)
