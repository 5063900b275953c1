"""Every order in which movers, the sweep and a client can act on one key.

The scripts are those that a proxy is seen to send, and a real server runs them. The steps between them follow
src/proxy/relocation.c. A mover that dies is one that takes no further step, so every death is covered too.
"""

import functools
import re
from typing import NamedTuple, Optional

import pytest

from harness import Lab, node_entry

KEY, CLAIMS = "key", "ringway:claims:1"


class Server(NamedTuple):
    value: Optional[bytes] = None
    claim: Optional[bytes] = None


class Actor(NamedTuple):
    step: str
    holds: tuple = ()  # the claim, and then the dump
    attempts: int = 0


class State(NamedTuple):
    source: Server
    target: Server
    actors: tuple
    truth: Optional[bytes]
    over: bool = False  # the ring is stable, and clients go straight to the target


@pytest.fixture(scope="module")
def real():
    """The three scripts, and a function that runs one on a server in a given state."""
    with Lab() as lab:
        old, new = lab.nodes(2)
        proxy = lab.proxy([old])
        proxy.call("SET", KEY, 1)
        monitors = [node.client() for node in (old, new)]
        for monitor in monitors:
            monitor.call("MONITOR")
        proxy.pool["nodes"] = [node_entry(new)]
        assert proxy.reload()

        def next_script(monitor):
            while not (found := re.search(f'"EVAL" "(.*?)" "1" "{KEY}"', monitor.read().decode())):
                pass
            return found[1]

        scripts = {"claim": next_script(monitors[1]), "dump": next_script(monitors[0]),
                   "restore": next_script(monitors[1])}
        proxy.stop()
        client = old.client()

        @functools.cache
        def run(script, server, *arguments):
            client.call("FLUSHALL")
            if server.value:
                client.call("SET", KEY, server.value)
            if server.claim:
                client.call("HSET", CLAIMS, KEY, server.claim)
            reply = client.value("EVAL", script, 1, KEY, *arguments)
            assert isinstance(reply, list), reply
            return tuple(reply), Server(client.value("GET", KEY), client.value("HGET", CLAIMS, KEY))

        yield scripts, run


class Model:
    """Each step is a method. It returns the changes to the state, and what becomes of the actor."""

    def __init__(self, real, roles, dropped=None):
        self.scripts, self.run = dict(real[0]), real[1]
        self.roles, self.dropped = roles, dropped
        if dropped == "restore checks the claim":
            self.scripts["restore"], found = re.subn(r"held\[i\]~=ARGV\[3\*i\+2\]", "false",
                                                     self.scripts["restore"])
            assert found

    def look(self, state, index, actor):
        if state.over:
            return {}, Actor("act")
        if state.source.value:
            return {}, Actor("claim")
        skips = self.roles[index] in ("reader", "sweep") or self.dropped == "a writer releases first"
        return {}, Actor("act" if skips else "release")

    def claim(self, state, index, actor):
        token = "same" if self.dropped == "claims differ" else f"{index}.{actor.attempts}"
        held, target = self.run(self.scripts["claim"], state.target, token)
        return {"target": target}, Actor("dump", held, actor.attempts + 1)

    def dump(self, state, index, actor):
        dumped, source = self.run(self.scripts["dump"], state.source, *actor.holds)
        return {"source": source}, Actor("restore", dumped, actor.attempts) if dumped[2] else Actor("release")

    def restore(self, state, index, actor):
        terms = 0, "", 0, 0
        (unfinished, *restored), target = self.run(self.scripts["restore"], state.target,
                                                   *terms, *actor.holds)
        assert actor.attempts < 3, "a mover is starved"
        if unfinished:
            return {"target": target}, Actor("claim", attempts=actor.attempts)
        assert restored
        return {"target": target}, Actor("release" if self.dropped == "the source goes" else "delete")

    def delete(self, state, index, actor):
        return {"source": Server()}, Actor("release")

    def release(self, state, index, actor):
        return {"target": state.target._replace(claim=None)}, Actor("act")

    def act(self, state, index, actor):
        role = self.roles[index]
        if role == "sweep":
            revokes = self.dropped != "the sweep revokes claims"
            return {"target": state.target._replace(claim=None)} if revokes else {}, Actor("end_move")
        if role == "reader":
            assert state.target.value == state.truth, f"a wrong read in {state}"
            return {}, Actor("done")
        value = {"writer": b"new", "deleter": None}[role]
        return {"target": state.target._replace(value=value), "truth": value}, Actor("done")

    def end_move(self, state, index, actor):
        return {"over": True}, Actor("done")

    def explore(self, stray=None):
        """Returns how many states there are."""
        first = State(Server(b"old"), Server(stray), (Actor("look"),) * len(self.roles), b"old")
        seen, waiting = {first}, [first]
        while waiting:
            state = waiting.pop()
            assert (state.source.value or state.target.value) == state.truth, f"a wrong value in {state}"
            assert not (state.over and state.source.value), f"a second copy in {state}"
            for index, actor in enumerate(state.actors):
                if actor.step == "done":
                    continue
                changes, after = getattr(self, actor.step)(state, index, actor)
                actors = (*state.actors[:index], after, *state.actors[index + 1:])
                following = state._replace(actors=actors, **changes)
                if following not in seen:
                    seen.add(following)
                    waiting.append(following)
        return len(seen)


CASTS = [("sweep", "reader", "deleter"), ("sweep", "writer", "deleter"), ("reader", "reader", "writer"),
         ("sweep", "reader", "reader", "deleter")]


@pytest.mark.release_only
@pytest.mark.parametrize("roles", CASTS, ids="-".join)
def test_no_order_of_steps_loses_a_write_or_brings_a_key_back(real, roles):
    assert Model(real, roles).explore(stray=b"stray") > 300


@pytest.mark.release_only
@pytest.mark.parametrize("rule", ["restore checks the claim", "claims differ", "the source goes",
                                  "a writer releases first", "the sweep revokes claims"])
def test_each_rule_is_needed(real, rule):
    with pytest.raises(AssertionError, match="a wrong|a second copy"):
        Model(real, CASTS[-1], rule).explore()
