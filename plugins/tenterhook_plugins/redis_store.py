"""Keeps state in Redis or Valkey, so that every process of a service shares it."""

import json
import random
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

from tenterhook import StoreError, TenterhookError, install_command

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError as error:
    raise TenterhookError(f"it needs redis-py, so run `{install_command('redis')}`") from error

FORMAT_VERSION = 1
LEASE_SECONDS = 10.0  # how long a holder that has died keeps the others waiting
LOCK_WAIT_SECONDS = 30
SOCKET_SECONDS = 1.5
KEEP_SECONDS = 30 * 86_400

# KEYS: the lock, the document. ARGV: the holder's token, the lease.
_ACQUIRE = """
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return false end
return redis.call('GET', KEYS[2]) or ''
"""
# ARGV: the token, the new document if there is one, its lifetime. Whoever has lost the lock writes nothing.
_RELEASE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' then redis.call('SET', KEYS[2], ARGV[2], 'EX', ARGV[3]) end
return redis.call('DEL', KEYS[1])
"""


class RedisStore:
    """Connects on first use, so that a service can start while its store is down."""

    def __init__(self, url: str) -> None:
        # No retries: a guard that cannot reach its state must say so soon.
        pool = redis.BlockingConnectionPool.from_url(
            url,
            timeout=SOCKET_SECONDS,
            socket_timeout=SOCKET_SECONDS,
            socket_connect_timeout=SOCKET_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        client = redis.Redis(connection_pool=pool)
        self._acquire, self._release = client.register_script(_ACQUIRE), client.register_script(_RELEASE)

    @contextmanager
    def open(self, session_id: str, owner: str) -> Iterator[dict[str, Any]]:
        key = f"tenterhook:{_escaped(session_id)}:{_escaped(owner)}"
        keys, token = [f"{key}:lock", key], secrets.token_hex()
        stored = self._lock(keys, token)
        try:
            data = _decode(stored, key)
            before = _encode(data)
            yield data
            after = _encode(data)
        except BaseException:
            with suppress(StoreError):  # the lease will free it
                _call(self._release, keys, token, "", KEEP_SECONDS)
            raise
        was_held = _call(self._release, keys, token, "" if after == before else after, KEEP_SECONDS)
        if not was_held and after != before:
            raise StoreError(
                "its change to the state was not saved, because it held the lock for over "
                f"{LEASE_SECONDS:g} s or the Redis store restarted"
            )

    def _lock(self, keys: list[str], token: str) -> bytes:
        started = time.monotonic()
        while (stored := _call(self._acquire, keys, token, round(LEASE_SECONDS * 1000))) is None:
            if (waited := time.monotonic() - started) > LOCK_WAIT_SECONDS:
                raise StoreError(f"its state in the Redis store stayed locked for {LOCK_WAIT_SECONDS} s")
            time.sleep(random.uniform(0, min(0.001 + waited / 10, 0.02)))
        document: bytes = stored
        return document


def _call(script: Any, keys: list[str], *arguments: object) -> Any:
    try:
        return script(keys, arguments)
    except (redis.AuthenticationError, redis.ResponseError) as error:
        raise StoreError("the Redis store refuses us") from error
    except redis.RedisError as error:
        raise StoreError("the Redis store cannot be reached") from error


def _escaped(name: str) -> str:
    return quote(name, safe="", errors="surrogatepass")


def _encode(data: dict[str, Any]) -> str:
    return json.dumps({"version": FORMAT_VERSION, "data": data})


def _decode(stored: bytes, key: str) -> dict[str, Any]:
    if not stored:
        return {}
    try:
        document = json.loads(stored)
        version, data = document["version"], dict(document["data"])
    except (ValueError, LookupError, TypeError) as error:
        raise StoreError(f"the Redis key {key} holds no state of ours. Delete it to start afresh") from error
    if version != FORMAT_VERSION:
        raise StoreError(f"the Redis key {key} has format version {version}. Upgrade tenterhook to read it")
    return data
