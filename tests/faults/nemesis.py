"""Injects faults. The seed fixes which ones come, in what order and for how long."""

import collections
import contextlib
import heapq
import itertools
import random
import time

from .fleet import FEWEST_NODES

MOST_NODES_AT_FAULT = 2
ALGORITHMS = ["arcs", "vnodes", "rendezvous"]


class Nemesis:
    def __init__(self, fleet, seed):
        self.fleet = fleet
        self.random = random.Random(seed)
        self.clock = 0  # the schedule's own time, which a slow step does not disturb
        self.agenda = []
        self.order = itertools.count()
        self.at_fault = {}  # from node name to when its fault began
        self.previous_layout = fleet.layout
        self.dead_proxy = None
        self.counts = collections.Counter()
        self.diary = []
        self.outages = []  # (node name, start, end)
        self.kills = []

    def note(self, what, detail):
        self.counts[what] += 1
        self.diary.append((time.monotonic(), f"{what}: {detail}"))

    def later(self, shortest, longest, action):
        due = self.clock + self.random.uniform(shortest, longest)
        heapq.heappush(self.agenda, (due, next(self.order), action))

    def break_node(self, what, damage, repair, name=None, lasting=(0.05, 1.6)):
        healthy = sorted(set(self.fleet.layout[1]) - set(self.at_fault))
        if len(self.at_fault) == MOST_NODES_AT_FAULT:
            return
        name = name or self.random.choice(healthy)
        node = self.fleet.nodes[name]

        def mend():
            repair(node)
            self.outages.append((name, self.at_fault.pop(name), time.monotonic()))
            self.diary.append((time.monotonic(), f"mended: {name}"))

        self.note(what, name)
        self.at_fault[name] = time.monotonic()
        damage(node)
        self.later(*lasting, mend)

    def kill_node(self):
        self.break_node("nodes killed", lambda node: node.kill(), lambda node: node.start())

    def shut_node_down(self):
        def stop(node):
            with contextlib.suppress(ConnectionError):
                node.call("SHUTDOWN", "SAVE")
            node.wait()

        def start(node):
            node.start()
            # So that a cache's node comes back empty from a later kill, and not with old data.
            (node.directory / "dump.rdb").unlink()

        self.break_node("nodes restarted with data", stop, start)

    def freeze_node(self):
        self.break_node("nodes frozen", lambda node: node.freeze(), lambda node: node.thaw())

    def cut_node_off(self, sides=None, **options):
        sides = sides or self.random.choice([[0, 1], [0], [1]])
        requests = self.random.random() < 0.8

        def cut(node):
            self.diary.append((time.monotonic(), f"  proxies {[side + 1 for side in sides]}, {requests=}"))
            for side in sides:
                self.fleet.relays[side][node.name].cut(requests=requests)

        def heal(node):
            for side in sides:
                self.fleet.relays[side][node.name].heal()

        self.break_node("nodes cut off", cut, heal, **options)

    def kill_proxy(self):
        if self.dead_proxy is not None:
            return
        index = self.dead_proxy = self.random.randrange(2)

        def start():
            self.diary.append((time.monotonic(), f"starting: proxy-{index + 1}"))
            self.fleet.proxies[index].start()
            self.dead_proxy = None

        self.note("proxies killed", f"proxy-{index + 1}")
        self.fleet.proxies[index].kill()
        self.kills.append((index, time.monotonic()))
        self.later(0, 0.5, start)

    def reload_proxy(self, index=None):
        index = self.random.randrange(2) if index is None else index
        self.note("reloads", f"proxy-{index + 1}")
        self.fleet.deliver_file(index)

    def next_layout(self):
        algorithm, weights = self.fleet.layout
        spare = sorted(set(self.fleet.nodes) - set(weights))
        chosen = self.random.choice(sorted(weights))
        layouts = [(algorithm, {**weights, chosen: weights[chosen] % 3 + 1}),
                   (self.random.choice([each for each in ALGORITHMS if each != algorithm]), weights)]
        if spare:
            layouts += [(algorithm, {**weights, self.random.choice(spare): 1})] * 2
        if len(weights) > FEWEST_NODES:
            layouts += [(algorithm, {name: weights[name] for name in weights if name != chosen})] * 2
        return self.random.choice(layouts)

    def hand_out(self, what, layout):
        self.previous_layout, self.fleet.layout = self.fleet.layout, layout
        self.note(what, layout)
        first = self.random.randrange(2)
        self.reload_proxy(first)
        self.later(0, 0.4, lambda: self.reload_proxy(1 - first))

    def change_ring(self):
        self.hand_out("ring changes", self.next_layout())
        if self.random.random() < 0.3:
            self.later(0.3, 0.8, lambda: self.hand_out("files put back", self.previous_layout))

    def follow_agenda(self, until):
        while self.agenda and self.agenda[0][0] <= until:
            due, _, action = heapq.heappop(self.agenda)
            time.sleep(due - self.clock)
            self.clock = due
            action()

    def finish(self):
        """Lets every fault run its course."""
        self.follow_agenda(float("inf"))

    def run(self, seconds):
        faults = [self.kill_node, self.shut_node_down, self.freeze_node, self.cut_node_off, self.cut_node_off,
                  self.kill_proxy, self.reload_proxy]
        faults += [self.change_ring] * 3 * self.fleet.profile.changes_ring
        deck = []

        # Dealt from a shuffled deck, so that a short run has most kinds too.
        def strike():
            deck[:] = deck or self.random.sample(faults, len(faults))
            deck.pop()()
            if self.clock < seconds:
                self.later(0.05, 0.8, strike)

        self.later(0.1, 0.3, strike)
        self.finish()
