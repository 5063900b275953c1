"""The short run of the fault test, and the proof that it can fail. `make soak` is the long run."""

import pytest

from faults.fleet import PROFILES
from faults.trial import run_trial
from harness import Relay, wait_until


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.threaded] * profile.changes_ring)
                                  for name, profile in PROFILES.items()])
def test_the_promise_holds_under_faults(name):
    verdict = run_trial(PROFILES[name], list(PROFILES).index(name), lambda nemesis, _: nemesis.run(3))
    assert not verdict.violations, str(verdict)
    assert verdict.counts["hits"] > 100


class RelayThatSparesOldValues(Relay):
    """Makes the settling of hints look at each key instead of deleting it."""

    def alter(self, data):
        return data.replace(b"redis.call('UNLINK',key)", b"redis.call('EXISTS',key)")


def cut_one_node_off(nemesis, load):
    nemesis.cut_node_off([0, 1])
    wait_until(lambda: all(proxy.events("node_ejected") for proxy in nemesis.fleet.proxies))
    load.wait_rounds(150)
    marks = [proxy.log_mark() for proxy in nemesis.fleet.proxies]
    nemesis.finish()
    for proxy, mark in zip(nemesis.fleet.proxies, marks):
        proxy.wait_event("node_up", since=mark)


@pytest.mark.release_only
def test_a_cache_that_settles_no_hints_is_caught():
    verdict = run_trial(PROFILES["cache"], "planted", cut_one_node_off, RelayThatSparesOldValues)
    assert "out of date" in str(verdict)


@pytest.mark.release_only
def test_a_store_that_loses_writes_is_caught():
    def lose_data(nemesis, _):
        nemesis.fleet.nodes["node-1"].call("FLUSHALL")

    assert "no order explains" in str(run_trial(PROFILES["store"], "planted", lose_data))
