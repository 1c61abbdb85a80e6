"""An ensemble's real managers on a virtual clock: flat and tree at scale, order, routing and stealing.

python benchmarks/ensemble_scale.py [--only scale|orders|routing|stealing] [--workers 8] [--latency-us 100]

Every figure is simulated. What a manager pays for a letter, a range and a task is measured first, on this machine.
"""

import argparse
import gc
import math
import pickle
import random
import select
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import count
from typing import Any

from rota._ensemble.tree.actions import Action, Deliver, Send, Start
from rota._ensemble.tree.manager import Manager
from rota._ensemble.tree.messages import Attach, Batch, Letter, Message, Needs, Results, Status
from rota._ensemble.tree.policies import ORDERS, Policies
from rota._ensemble.tree.shape import Node, plan
from rota._ensemble.virtual import Costs, Simulation

TASK_SECONDS = 0.1
# Of 20 tasks a worker, one left over at the end costs 5%, but more take too long to simulate on many nodes.
TASKS_A_WORKER = {128: 100, 512: 20, 2048: 20, 8192: 20}
CUT_OFF = 2  # times the ideal; a design that has not finished by then is judged on the time so far
BUSY_BARS = {128: 0.95, 512: None, 2048: None, 8192: 0.90}
DESIGNS = ("tree", "flat, batches", "flat, each task")


class Wire:
    """A TCP connection over loopback. Only the near end, a manager's, is timed."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            self._near = socket.create_connection(server.getsockname())
            self._far = server.accept()[0]
        for end in (self._near, self._far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def round_trip(self, question: Callable[[], object], answer: object, handle: Callable[[Any], object]) -> float:
        reply = pickle.dumps(answer)
        began = time.thread_time()
        sent = pickle.dumps(question())
        self._near.sendall(sent)
        spent = time.thread_time() - began
        self._far.recv(len(sent), socket.MSG_WAITALL)
        self._far.sendall(reply)
        began = time.thread_time()
        select.select([self._near], [], [])
        handle(pickle.loads(self._near.recv(len(reply), socket.MSG_WAITALL)))
        return spent + time.thread_time() - began


def cost_of_exchange(wire: Wire, ranges: int, tasks: int, rounds: int) -> float:
    """The mean for a parent to send a child `ranges` batches of `tasks` commands, and to take their results."""
    root = Manager(plan([Node("node", (0,))], depth=1), None)
    hello: list[Message] = [Status(1e6, frozenset(), frozenset()), Attach([], new=False)]
    root.receive(0, Letter("root.0", 0, 0, 0, hello, 0, 0))
    payloads = [[f"simulate --case {at}-{task}" for task in range(tasks)] for at in range(ranges)]
    parcels = [pickle.dumps([0.5] * tasks * ranges)]
    ids, spent = count(0, tasks + 1), 0.0  # with gaps, so that no ranges merge
    for turn in range(rounds):
        batches = [Batch(next(ids), tasks, payload) for payload in payloads]

        def question(batches: list[Batch] = batches) -> Letter:
            for batch in batches:
                root.submit(batch)
            (send,) = root.flush(0)
            assert isinstance(send, Send)
            return send.letter

        results = Results(turn + 1, [(batch.first, batch.stop) for batch in batches], parcels)
        answer = Letter("root.0", 0, 0, len(hello) + turn, [results], turn + 1, 0)
        spent += wire.round_trip(question, answer, lambda letter: (root.receive(0, letter), root.flush(0)))
    assert not root.unfinished
    return spent / rounds


def cost_of_start(wire: Wire, rounds: int) -> float:
    """The mean for a node's manager to give a worker a task, and to take its result."""
    leaf, spent = Manager(plan([Node("node", (0,))]), None), 0.0
    leaf.submit(Batch(0, rounds, ["simulate --case 1"] * rounds, estimate=60))

    def question() -> object:
        return [action.batch.payload for action in leaf.flush(0) if isinstance(action, Start)]

    for task in range(rounds):
        spent += wire.round_trip(question, (0, task, 1, 0.5, 60), lambda done: leaf.finished(0, *done))
    return spent / rounds


def measure_costs(latency: float) -> Costs:
    wire = Wire()
    one = cost_of_exchange(wire, 1, 1, 3000) / 2
    task = max(0, cost_of_exchange(wire, 1, 1001, 300) / 2 - one) / 1000
    id_range = max(0, (cost_of_exchange(wire, 51, 1, 300) / 2 - one) / 50 - task)
    return Costs(one - id_range - task, id_range, task, cost_of_start(wire, 3000), latency)


def nodes_of(number: int, cores: int, gpus: int = 0) -> list[Node]:
    return [Node(f"n{index}", tuple(range(cores)), tuple(map(str, range(gpus)))) for index in range(number)]


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def run_at_scale(nodes: int, design: str, workers: int, costs: Costs) -> tuple[float, float]:
    """How busy the workers and the root were, from the start of the managers to the delivery of the last result."""
    gc.disable()
    tree = plan(nodes_of(nodes, workers), None if design == "tree" else 1)
    simulation = Simulation(tree, Policies(batches=design != "flat, each task"), costs)
    each = nodes * workers
    simulation.feed(Batch(turn * each, each, [TASK_SECONDS] * each) for turn in range(TASKS_A_WORKER[nodes]))
    simulation.run(CUT_OFF * TASKS_A_WORKER[nodes] * TASK_SECONDS)
    return simulation.busy / simulation.now / each, min(1, simulation.root_seconds / simulation.now)


def scale(costs: Costs, workers: int) -> bool:
    print(f"Workers busy (and the root busy), on tasks of {TASK_SECONDS} s")
    print(f"{'nodes':>6} {'depth':>6}" + "".join(f"{design:>18}" for design in DESIGNS) + "   bar for the tree")
    met = True
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        cases = [(nodes, design) for nodes in reversed(BUSY_BARS) for design in DESIGNS]
        runs = {case: pool.submit(run_at_scale, *case, workers, costs) for case in cases}
        for nodes, bar in BUSY_BARS.items():
            figures = [runs[nodes, design].result() for design in DESIGNS]
            row = "".join(f"{f'{busy:.1%} ({root:.0%})':>18}" for busy, root in figures)
            note = f"   {bar:.0%}: {verdict(figures[0][0] >= bar)}" if bar else ""
            print(f"{nodes:>6} {plan(nodes_of(nodes, 1)).height:>6}{row}{note}")
            met &= figures[0][0] >= (bar or 0)
    return met


def orders(costs: Costs) -> bool:
    draw, nodes, cores, tasks = random.Random(1), 40, 8, []
    for task in range(4000):
        seconds = math.exp(draw.uniform(math.log(0.1), math.log(1500)))
        needs = Needs(draw.choices([1, 2, 4, 8], [8, 4, 2, 1])[0])
        tasks.append(Batch(task, 1, [seconds], needs, estimate=seconds * draw.uniform(0.8, 1.25)))
    ideal = sum(task.payload[0] * task.needs.cores for task in tasks) / nodes / cores
    print(f"{len(tasks):,} tasks of 0.1 to 1,500 s and 1 to 8 cores on {nodes} nodes of {cores}; ideal {ideal:,.0f} s")
    print(f"{'order':<10}{'all done':>10}{'cores busy':>12}{'mean time to a result':>24}")
    for name in ORDERS:
        simulation = Simulation(plan(nodes_of(nodes, cores)), Policies.of(name), costs)
        ends: list[float] = []
        simulation.on_end = lambda *_, ends=ends, simulation=simulation: ends.append(simulation.now)  # type: ignore[misc]
        simulation.feed(tasks)
        simulation.run()
        end = simulation.now
        print(f"{name:<10}{end:>8,.0f} s{ideal / end:>12.1%}{sum(ends) / len(ends):>22,.0f} s")
    return True


class Pipeline:
    """Each generation yields structures to simulate, and every so many simulations a model is trained."""

    NODES, CORES, GPUS = 48, 16, 4
    GENERATIONS, YIELD, TRAIN_EVERY = 800, 8, 64
    STAGES = (  # with their mean seconds
        (Needs(1, 1, tag="generate"), 120),
        (Needs(2, 0.5, tag="simulate"), 200),
        (Needs(gpus=1, nodes=1, tag="train"), 300),
    )

    def __init__(self, routing: str, split: tuple[int, ...], costs: Costs) -> None:
        tags = [needs.tag for (needs, _), number in zip(self.STAGES, split, strict=True) for _ in range(number)]
        nodes = nodes_of(self.NODES, self.CORES, self.GPUS)
        tree = plan([replace(node, tags=frozenset([str(tag)])) for node, tag in zip(nodes, tags, strict=True)])
        self._simulation = Simulation(tree, Policies.of(routing=routing), costs)
        self._simulation.on_action = self._follow
        self._draws = [random.Random(stage) for stage in range(3)]  # so that every routing gets the same lengths
        self._stages: list[int] = []  # by id
        self._simulated = 0

    def run(self) -> float:
        self._add(0, self.GENERATIONS)
        self._simulation.run()
        return self._simulation.now

    def _add(self, stage: int, number: int) -> None:
        needs, mean = self.STAGES[stage]
        lengths = [mean * self._draws[stage].uniform(0.5, 1.5) for _ in range(number)]
        self._simulation.feed([Batch(len(self._stages), number, lengths, needs, mean)])
        self._stages += [stage] * number

    def _follow(self, manager: str, action: Action) -> None:
        if isinstance(action, Deliver):
            for stage in [self._stages[task] for ids in action.ranges for task in range(*ids)]:
                if stage == 0:
                    self._add(1, self.YIELD)
                elif stage == 1:
                    self._simulated += 1
                    if self._simulated % self.TRAIN_EVERY == 0:
                        self._add(2, 1)


def routing(costs: Costs) -> bool:
    print(f"Generate, simulate and train, on {Pipeline.NODES} nodes of {Pipeline.GPUS} GPUs")
    least = Pipeline("least-loaded", (16, 16, 16), costs).run()
    print(f"{'least loaded':<48}{least:>8,.0f} s")
    for label, split in [("a third of the nodes each", (16, 16, 16)), ("nodes split as the work is", (5, 36, 7))]:
        end = Pipeline("tag", split, costs).run()
        print(f"{f'rigid, {label}':<48}{end:>8,.0f} s   {end / least:.2f} times as long")
    return True


def stealing(costs: Costs) -> bool:
    nodes, cores, slowness, draw = 64, 4, 4, random.Random(1)
    tree = plan(nodes_of(nodes, cores), fan_out=8)
    slow = tree.children[0]
    lengths = [draw.uniform(0.5, 1.5) for _ in range(nodes * cores * 60)]
    ideal = sum(lengths) / cores / (nodes - len(slow.nodes) + len(slow.nodes) / slowness)
    print(f"{len(lengths):,} tasks of 0.5 to 1.5 s on {nodes} nodes, one branch of {len(slow.nodes)} taking {slowness}")
    print(f"times as long; ideal {ideal:.1f} s, with every core busy to the end")
    over = {}
    for steal in (False, True):
        simulation = Simulation(tree, Policies(steal=steal), costs)
        simulation.slow_down(slow.name, slowness)
        simulation.feed([Batch(0, len(lengths), lengths)])
        simulation.run()
        over[steal] = simulation.now / ideal - 1
        note = f"   bar 10%: {verdict(over[steal] <= 0.1)}" if steal else ""
        print(f"{'with' if steal else 'without':<7} stealing{simulation.now:>8.1f} s{over[steal]:>8.1%} over{note}")
    return over[True] <= 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["scale", "orders", "routing", "stealing"])
    parser.add_argument("--workers", type=int, default=8, help="on each node, for the figures at scale")
    parser.add_argument("--latency-us", type=float, default=100, help="of the network, one way")
    options = parser.parse_args()
    gc.disable()  # one process here holds the objects of thousands, and collecting them is no manager's cost
    costs = measure_costs(options.latency_us / 1e6)
    print(
        f"Measured here, in microseconds: a letter {costs.letter * 1e6:.0f}, a range in it {costs.id_range * 1e6:.1f}, "
        f"a task in it {costs.task * 1e6:.2f}, giving a worker a batch {costs.start * 1e6:.0f}.\n"
        f"Assumed: {options.latency_us:g} microseconds of latency, and {options.workers} workers a node at scale."
    )
    parts: dict[str, Callable[[Costs], bool]] = {
        "scale": lambda costs: scale(costs, options.workers),
        "orders": orders,
        "routing": routing,
        "stealing": stealing,
    }
    met = True
    for name, part in parts.items():
        if options.only in (None, name):
            print("\nSimulated: ", end="")
            met &= part(costs)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
