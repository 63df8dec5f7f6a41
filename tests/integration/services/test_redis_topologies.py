"""The Redis store through a real failover, and on a real cluster."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis

from tenterhook import Hooks, StoreError

SESSIONS = [f"ticket-{number}" for number in range(12)] + ["{a}", "}{"]
STORED_BY_0_2 = "tenterhook:ticket-0:counter", json.dumps({"version": 1, "data": {"n": 100}})


def count(hooks, session="s"):
    with hooks.state(session, "counter") as state:
        state["n"] = state.get("n", 0) + 1
    return state["n"]


def wait_until(is_true):
    for _ in range(1200):
        with suppress(redis.RedisError, StoreError):
            if is_true():
                return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def has_caught_up(replica, primary):
    theirs, ours = primary.client.info("replication"), replica.client.info("replication")
    return (
        ours.get("master_link_status") == "up" and ours["master_repl_offset"] >= theirs["master_repl_offset"]
    )


def fail_over(primary, replica):
    primary.client.execute_command("FAILOVER")
    wait_until(lambda: replica.client.role()[0] == b"master" and has_caught_up(primary, replica))


@pytest.fixture
def pair(new_server):
    primary = new_server()
    replica = new_server("--replicaof", "127.0.0.1", str(primary.port))
    wait_until(lambda: has_caught_up(replica, primary))
    return primary, replica


def test_a_failover_and_its_return_lose_nothing_even_while_the_state_is_held(pair):
    primary, replica = pair
    hooks = Hooks(store=primary.url)
    assert count(hooks) == 1
    with hooks.state("s", "counter") as state:
        fail_over(primary, replica)
        state["n"] = 10
    assert [count(hooks), count(Hooks(store=primary.url))] == [11, 12]
    fail_over(replica, primary)
    assert count(hooks) == 13


@pytest.mark.parametrize("dies", [False, True])
def test_a_name_that_moves_to_the_new_primary_is_followed(pair, dies, monkeypatch):
    primary, replica = pair
    named, look_up = [primary], socket.getaddrinfo

    def resolve(host, port, *rest):
        return look_up("127.0.0.1", named[-1].port if host == "store.test" else port, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for each in pair:  # as on a managed service, which does not tell where its primary is
        each.client.acl_setuser("app", enabled=True, nopass=True, keys=["*"], commands=["+@all", "-role"])
    hooks = Hooks(store="redis://app:any@store.test")
    assert count(hooks) == 1
    if dies:
        wait_until(lambda: has_caught_up(replica, primary))
        primary.kill()
        replica.client.replicaof("NO", "ONE")
    else:
        fail_over(primary, replica)
    named.append(replica)
    assert count(hooks) == 2


def test_a_cluster_of_three_keeps_every_update_and_outlives_the_node_that_the_url_names(new_server):
    *nodes, spare = everyone = [
        new_server("--cluster-node-timeout", "1500", clustered=True) for _ in range(4)
    ]
    for index, node in enumerate(nodes):
        node.client.execute_command(
            "CLUSTER", "ADDSLOTS", *range(index * 5462, min(index * 5462 + 5462, 16384))
        )
    for node in everyone[1:]:
        bus = node.client.config_get("cluster-port")["cluster-port"]
        nodes[0].client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
    first = nodes[0].client.execute_command("CLUSTER", "MYID")
    wait_until(lambda: spare.client.execute_command("CLUSTER", "REPLICATE", first))
    for node in everyone:
        wait_until(lambda node=node: b"slave" in node.client.execute_command("CLUSTER", "NODES"))
        wait_until(lambda node=node: b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))
    redis.RedisCluster.from_url(nodes[0].url).set(*STORED_BY_0_2)

    processes = [Hooks(store=node.url) for node in nodes]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda hooks: [count(hooks, each) for each in SESSIONS * 5], processes * 2))
    assert all(node.client.dbsize() for node in nodes)

    wait_until(lambda: has_caught_up(spare, nodes[0]))
    nodes[0].kill()
    for node in everyone[1:]:
        wait_until(lambda node=node: b"slave" not in node.client.execute_command("CLUSTER", "NODES"))
        wait_until(lambda node=node: b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))
    for turn, hooks in enumerate(processes, 1):
        assert [count(hooks, each) for each in SESSIONS] == [130 + turn] + [30 + turn] * 13
