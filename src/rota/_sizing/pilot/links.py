"""The bus and the network, from the topology and the runs of nccl-tests."""

from collections.abc import Iterable, Sequence

from rota._sizing.collectives import Interconnect
from rota._sizing.constants import DEFAULT_CONSTANTS
from rota._sizing.machines import Bus, BusKind, Card, Hardware, Network, NetworkKind
from rota._sizing.pilot.alarms import uses_sockets
from rota._sizing.pilot.findings import Findings
from rota._sizing.pilot.nccl_runs import Collective, NcclRun
from rota._sizing.pilot.testbed import Crossing, Testbed

_SAVE_TOPOLOGY = "Save `nvidia-smi topo -m` or `mx-smi topo -m`."
_USUAL_NODE = 8
_SHORTEST_NETWORK_HOP_S = 1e-6


def calibrate_links(findings: Findings, runs: Sequence[NcclRun], testbed: Testbed) -> None:
    usable = [run for run in runs if run.is_ring and not run.wrong_results]
    by_crossing = {crossing: [run for run in usable if testbed.crossing(run) is crossing] for crossing in Crossing}
    whole_nodes = [run for run in by_crossing[Crossing.NETWORK] if _fills_its_nodes(run, testbed)]
    _bus_shape(findings, testbed, by_crossing[Crossing.BUS])
    _bus_bandwidth(findings, testbed, by_crossing[Crossing.BUS], by_crossing[Crossing.HOST])
    _network_bandwidth(findings, testbed, whole_nodes)
    _latencies(
        findings, testbed, by_crossing[Crossing.BUS] or by_crossing[Crossing.HOST], by_crossing[Crossing.NETWORK]
    )
    if not whole_nodes and by_crossing[Crossing.NETWORK]:
        remedy = (
            f"The run used only some of a node's {testbed.gpus_per_node} cards, and so of its adapters. Use them all."
        )
        findings.lack("network_gb_s", remedy)
    elif by_crossing[Crossing.DOMAINS]:
        remedy = "The run spans domains of several nodes, whose bus may limit it. Run it with NCCL_MNNVL_ENABLE=0."
        findings.lack("network_gb_s", remedy)


def _fills_its_nodes(run: NcclRun, testbed: Testbed) -> bool:
    return not (run.ranks and run.nodes and testbed.gpus_per_node) or run.ranks >= run.nodes * testbed.gpus_per_node


def _best(runs: Iterable[NcclRun]) -> NcclRun | None:
    """The largest all-reduce, being nearest to the cluster to come; of repeats, the fastest."""
    return max(runs, key=lambda run: (run.collective is Collective.ALL_REDUCE, run.ranks, run.busbw), default=None)


def _basis(run: NcclRun) -> str:
    return f"{run.ranks} cards in {run.place}"


def _bandwidth_basis(run: NcclRun) -> str:
    return _basis(run) + ("" if run.levelled_off else "; a lower bound, as it still rose at the largest size")


def _bus_shape(findings: Findings, testbed: Testbed, runs: Sequence[NcclRun]) -> None:
    topology = testbed.topology
    across_nodes = _best(run for run in runs if (testbed.nodes(run) or 1) > 1)
    if topology:
        findings.determine("bus_kind", topology.kind or BusKind.SWITCHED, f"{topology.link} in {topology.file}")
    if across_nodes and not testbed.spans_nodes:
        basis = f"at least: {_basis(across_nodes)} crossed nodes on the bus"
        findings.determine("bus_cards", across_nodes.ranks, basis)
    elif topology and not testbed.spans_nodes and (testbed.card or not topology.may_span_nodes):
        findings.determine("bus_cards", topology.bus_cards, topology.file)
    findings.lack("bus_kind", _SAVE_TOPOLOGY)
    findings.lack("bus_cards", "One node's links don't show where its bus ends." if topology else _SAVE_TOPOLOGY)


def _bus_bandwidth(findings: Findings, testbed: Testbed, on_bus: Sequence[NcclRun], across: Sequence[NcclRun]) -> None:
    if (run := _best(run for run in on_bus if run.measures_bandwidth)) and run.ranks:
        share = testbed.mesh_share(run.ranks)
        scaled = f", scaled to the mesh of {testbed.bus_cards}" if share < 1 else ""
        findings.determine("bus_gb_s", run.busbw / share, _bandwidth_basis(run) + scaled)
        if testbed.bus_cards is None and testbed.card is None and testbed.nodes(run) == 1:
            findings.notes.append(f"With no topology, the {run.ranks} cards of {run.place} are taken to share one bus.")
    cards = f"the {testbed.bus_cards} cards that share a bus" if testbed.bus_cards else "one node"
    findings.lack("bus_gb_s", f"Run all_reduce_perf on {cards}, up to 8G.")
    if not findings.calibration.bus_gb_s and testbed.bus_kind and testbed.card and testbed.card.bus_kind == "pcie":
        findings.notes.append(
            f"The cards are bridged, but until that is measured they keep {testbed.card.bus}'s speed."
        )
    if run := _best(run for run in across if run.measures_bandwidth):
        findings.determine("between_islands_gb_s", run.busbw, _bandwidth_basis(run))
    elif testbed.bus_cards and testbed.gpus_per_node and testbed.bus_cards < testbed.gpus_per_node:
        findings.lack("between_islands_gb_s", "Run all_reduce_perf on all the cards of one node, up to 8G.")


def _network_bandwidth(findings: Findings, testbed: Testbed, runs: Sequence[NcclRun]) -> None:
    if run := _best(run for run in runs if run.measures_bandwidth):
        findings.determine("network_gb_s", run.busbw, _bandwidth_basis(run))
        if uses_sockets(run):
            findings.determine("network_kind", NetworkKind.ETHERNET, f"TCP sockets in {run.place}")
        if testbed.nodes(run) is None:
            findings.notes.append(
                f"{run.place} names no hosts. Its {run.ranks} cards are taken to be whole nodes on a network; "
                "--gpus-per-node settles it."
            )
        elif testbed.nodes(run) == 2 and run.ranks != 2:
            findings.notes.append(
                "An all-reduce on two nodes can report up to twice what more nodes get. Try three or more."
            )
    findings.lack("network_gb_s", "Run all_reduce_perf on all the cards of several nodes, up to 8G.")


def _latencies(findings: Findings, testbed: Testbed, nearby: Sequence[NcclRun], across: Sequence[NcclRun]) -> None:
    bus_s = None
    if (run := _best(run for run in nearby if run.latency)) and run.latency and run.ranks:
        bus_s = run.latency / _hops(run, run.ranks)[0]
        findings.determine("bus_latency_us", bus_s * 1e6, _basis(run))
    findings.lack("bus_latency_us", "Start the run on one node at 8 bytes (-b 8).")
    findings.lack("network_latency_us", "Start the run on several nodes at 8 bytes (-b 8).")
    if not ((run := _best(run for run in across if run.latency)) and run.latency and run.ranks):
        return
    nodes = testbed.nodes(run) or -(-run.ranks // _USUAL_NODE)
    bus_hops, network_hops = _hops(run, run.ranks // nodes)
    basis = _basis(run)
    if bus_s is None and bus_hops:
        usual = DEFAULT_CONSTANTS
        usual_s = bus_hops * usual.bus_latency_s + network_hops * usual.network_latency_s
        bus_s = usual.bus_latency_s * min(1.0, run.latency / usual_s)
        basis += f", if each hop on the bus takes {bus_s * 1e6:.2g} us"
    network_s = (run.latency - bus_hops * (bus_s or 0)) / network_hops
    if network_s >= _SHORTEST_NETWORK_HOP_S:
        findings.determine("network_latency_us", network_s * 1e6, basis)
    findings.lack("network_latency_us", "The bus alone explains the small sizes' time. Run one card in each node.")


def _hops(run: NcclRun, cards_each: int) -> tuple[float, float]:
    """On the bus and on the network, as the step model counts them: its time for no bytes at a second a hop."""
    ranks = run.ranks or cards_each

    def seconds(bus_s: float, network_s: float) -> float:
        bus, network = Bus(BusKind.SWITCHED, cards_each, 1.0, bus_s), Network(1.0, latency_s=network_s)
        interconnect = Interconnect(
            Hardware(Card("", None, None, None), cards_each, bus, network), DEFAULT_CONSTANTS, ranks
        )
        return (interconnect.all_reduce if run.collective is Collective.ALL_REDUCE else interconnect.gather)(
            0, ranks
        ).seconds

    return seconds(1, 0), seconds(0, 1)
