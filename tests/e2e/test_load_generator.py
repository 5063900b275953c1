"""The benchmark's load generator notices bad replies and stalls; its figures mean nothing otherwise."""

import collections
import time

import pytest

from bench.__main__ import discover
from bench.workload import Load, LoadFailed, get, mget, set_


def test_it_counts_what_the_server_saw(lab):
    node = lab.node()
    load = Load([mget(20)], clients=3, pipeline=5, keys=500)
    load.filling(set_()).run(node.address, seconds=30)
    assert len(node.keys()) == 500
    figures = load.run(node.address, seconds=0.05)
    assert node.info("commandstats")["cmdstat_mget"].startswith(f"calls={figures['ok']['count']},")


@pytest.mark.parametrize("answer, complaint", [
    (b"$8\r\n00000007\r\n", "wrong replies"),
    (b"$-1\r\n", "miss replies"),
    (b"-ERR no\r\n", "error replies, such as -ERR no"),
    (b"$8\r\n00000000\r\n" * 2, "nothing asked for"),
])
def test_a_bad_reply_fails_the_run(lab, answer, complaint):
    with pytest.raises(LoadFailed, match=complaint):
        Load([get(8)], clients=1, keys=1).run(lab.mock(GET=answer).address, seconds=0.01)


def test_an_open_loop_keeps_sending_through_a_stall_and_counts_it(lab):
    def stall_once(_):
        if len(mock.received("SET")) == 1:
            time.sleep(0.3)
        return b"+OK\r\n"

    mock = lab.mock(SET=stall_once)
    figures = Load([set_()], clients=1, rate=1000).run(mock.address, seconds=0.1)
    assert figures["ok"]["count"] >= 100
    assert figures["p50_ns"] > 0.1e9


def test_zipf_keys_follow_their_law(lab):
    mock = lab.mock()
    Load([set_()], clients=1, rate=40_000, keys=1000, zipf=1.2).run(mock.address, seconds=0.1)
    counts = collections.Counter(request[1] for request in mock.received("SET"))
    total = sum(rank ** -1.2 for rank in range(1, 1001))
    for rank in (1, 2, 3):
        share = counts[b"key:%08d" % (rank - 1)] / counts.total()
        assert share == pytest.approx(rank ** -1.2 / total, rel=0.2)


def test_every_scenario_file_loads_and_names_are_distinct():
    groups = discover()
    names = [*groups, *(entry.name for entries in groups.values() for entry in entries)]
    assert "get-p16" in names
    assert len(names) == len(set(names))
