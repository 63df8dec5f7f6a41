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
    from redis.exceptions import AskError, ClusterCrossSlotError, ReadOnlyError, RedisClusterException
    from redis.retry import Retry
except ImportError as error:
    raise TenterhookError(f"it needs redis-py, so run `{install_command('redis')}`") from error

FORMAT_VERSION = 1
LEASE_SECONDS = 10.0  # how long a holder that has died keeps the others waiting
LOCK_WAIT_SECONDS = 30
SOCKET_SECONDS = 1.5
KEEP_SECONDS = 30 * 86_400
_MAX_ATTEMPTS = 4
_TIMEOUTS: dict[str, Any] = {"socket_timeout": SOCKET_SECONDS, "socket_connect_timeout": SOCKET_SECONDS}

# KEYS: the lock, the document. ARGV: the holder's token, the lease. It is safe to send twice.
_ACQUIRE = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return false end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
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
        self._server = _Server(url)

    @contextmanager
    def open(self, session_id: str, owner: str) -> Iterator[dict[str, Any]]:
        key, token = f"tenterhook:{_escaped(session_id)}:{_escaped(owner)}", secrets.token_hex()
        stored = self._lock(key, token)
        try:
            data = _decode(stored, key)
            before = _encode(data)
            yield data
            after = _encode(data)
        except BaseException:
            with suppress(StoreError):  # the lease will free it
                self._server.run(_RELEASE, key, token, "", KEEP_SECONDS)
            raise
        was_held = self._server.run(_RELEASE, key, token, "" if after == before else after, KEEP_SECONDS)
        if not was_held and after != before:
            raise StoreError(
                "its change to the state was not saved, because it held the lock for over "
                f"{LEASE_SECONDS:g} s or the Redis store restarted"
            )

    def _lock(self, key: str, token: str) -> bytes:
        started = time.monotonic()
        while (stored := self._server.run(_ACQUIRE, key, token, round(LEASE_SECONDS * 1000))) is None:
            if (waited := time.monotonic() - started) > LOCK_WAIT_SECONDS:
                raise StoreError(f"its state in the Redis store stayed locked for {LOCK_WAIT_SECONDS} s")
            time.sleep(random.uniform(0, min(0.001 + waited / 10, 0.02)))
        document: bytes = stored
        return document


class _Server:
    """Runs scripts wherever a key can be written. Its refusals tell of a cluster or a failover."""

    def __init__(self, url: str) -> None:
        self._url, self._is_sharded = url, False
        self._client: Any = self._connect()

    def run(self, script: str, key: str, *arguments: object) -> Any:
        try:
            for attempt in range(1, _MAX_ATTEMPTS):
                with self._mending(is_first=attempt == 1):
                    return self._eval(script, key, arguments)
            return self._eval(script, key, arguments)
        except (redis.AuthenticationError, redis.ResponseError) as error:
            raise StoreError("the Redis store refuses us") from error
        except (redis.RedisError, RedisClusterException) as error:
            raise StoreError("the Redis store cannot be reached") from error

    def _eval(self, script: str, key: str, arguments: tuple[object, ...]) -> Any:
        # Braces put a lock in its document's slot. Without them it is shared with processes not yet upgraded.
        lock = f"{{{key}}}:lock" if self._is_sharded else f"{key}:lock"
        return self._client.eval(script, 2, lock, key, *arguments)

    @contextmanager
    def _mending(self, *, is_first: bool) -> Iterator[None]:
        """Swallow an error after which another attempt may succeed. A server that is silent gets none."""
        try:
            yield
        except ClusterCrossSlotError:
            self._is_sharded = True
        except (AskError, ReadOnlyError, redis.ConnectionError, redis.TimeoutError) as error:
            if isinstance(self._client, redis.RedisCluster):  # which follows a failover by itself
                raise
            if isinstance(error, AskError):  # or MOVED: another node has the key
                self._client, self._is_sharded = self._connect_to_cluster(), True
            elif isinstance(error, ReadOnlyError) and not is_first:
                self._client = self._connect(**self._primary())
            else:
                self._client = self._connect()  # the URL may lead to another machine by now
                if isinstance(error, redis.TimeoutError):
                    raise

    def _primary(self) -> dict[str, Any]:
        """Ask a replica for the address of the server that it follows."""
        role = self._client.role()
        return {"host": role[1].decode(), "port": role[2]} if role[0] == b"slave" else {}

    def _connect(self, **address: Any) -> redis.Redis:
        # No retries: a guard that cannot reach its state must say so soon.
        pool = redis.BlockingConnectionPool.from_url(
            self._url, timeout=SOCKET_SECONDS, retry=Retry(NoBackoff(), 0), **_TIMEOUTS
        )
        pool.connection_kwargs.update(address)
        return redis.Redis(connection_pool=pool)

    def _connect_to_cluster(self) -> redis.RedisCluster:
        return redis.RedisCluster.from_url(
            self._url,
            connection_pool_class=redis.BlockingConnectionPool,
            require_full_coverage=False,
            retry=Retry(NoBackoff(), 1),
            **_TIMEOUTS,
        )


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
