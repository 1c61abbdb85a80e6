"""Signs that the collective library is not using the bus or RDMA, or that a measurement can't be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from rota._sizing.machines import Network, NetworkKind
from rota._sizing.pilot.calibration import Calibration
from rota._sizing.pilot.nccl_runs import NcclRun
from rota._sizing.pilot.testbed import Crossing, Testbed
from rota._sizing.units import format_bandwidth

# Healthy links reach 60 to 100% of their rate, and PCIe is at most 15% of a switched NVLink.
_FAR_BELOW = 0.3
_LARGE_MESSAGE = 128 << 20
_HOST_MEMORY_GB_S = 6.0  # under half of PCIe 3 x16, the slowest bus in use
_PCIE_GB_S = 20.0
_TCP_GB_S = 6.0
_CLEARLY_FASTER = 1.2

_CHECK_BUS = (
    "Run with NCCL_DEBUG=INFO and look for 'via P2P'. Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL. Check the links "
    "(`nvidia-smi nvlink -s`, `mx-smi topo -m`) and the fabric manager, that one container sees all the cards, and "
    "that the collective library is the vendor's build for this driver."
)
_CHECK_PCIE = (
    "Check `nvidia-smi topo -p2p r` (GeForce cards have no peer-to-peer), the width and generation of each slot, "
    "ACS and the IOMMU, and NCCL_P2P_DISABLE."
)
_CHECK_DOMAIN = (
    "Check that the nodes share a clique (`nvidia-smi -q`), that IMEX runs and its channel is in the container, and "
    "NCCL_MNNVL_ENABLE."
)
_CHECK_RDMA = (
    "Run with NCCL_DEBUG=INFO and look for 'Using network IB'. Check `ibstat`, that the container has "
    "/dev/infiniband and libibverbs, NCCL_IB_DISABLE and NCCL_IB_HCA, and on a cloud its network plugin."
)


class Symptom(StrEnum):
    BUS_UNUSED = "bus_unused"
    RDMA_UNUSED = "rdma_unused"
    WRONG_RESULTS = "wrong_results"
    NO_RESULTS = "no_results"
    ONE_RANK = "one_rank"
    UNEVEN_NODES = "uneven_nodes"
    POOR_FIT = "poor_fit"


@dataclass(frozen=True, slots=True)
class Alarm:
    fault: Symptom
    place: str
    evidence: str
    check: str


def topology_alarms(testbed: Testbed) -> Iterator[Alarm]:
    card, topologies = testbed.card, testbed.topologies
    for topology in topologies:
        if topology.kind is None and topology.gpus > 1 and card and card.bus_kind in ("switched", "mesh"):
            evidence = f"{card.name} has {card.bus or 'a bus of its own'}, but these cards are joined only by PCIe."
            yield Alarm(Symptom.BUS_UNUSED, topology.file, evidence, _CHECK_BUS)
        elif topology.kind and len(sizes := set(map(len, topology.islands))) > 1:
            evidence = f"Its islands have from {min(sizes)} to {max(sizes)} cards. The smallest is taken."
            yield Alarm(
                Symptom.UNEVEN_NODES, topology.file, evidence, "Look for a loose bridge or a link that is down."
            )
    if testbed.topology and len({(each.bus_cards, each.nvlinks) for each in topologies}) > 1:
        evidence = "This node's cards have fewer links than another's. It is the one taken."
        yield Alarm(Symptom.UNEVEN_NODES, testbed.topology.file, evidence, "Look for a link that is down.")


def run_alarms(run: NcclRun, testbed: Testbed, network: Network, others: Sequence[NcclRun]) -> Iterator[Alarm]:
    if run.wrong_results:
        check = "Look for a faulty card, link or driver before measuring anything."
        yield Alarm(Symptom.WRONG_RESULTS, run.place, "The collective gave wrong results, so it is not used.", check)
    if run.ranks == 1:
        check = "Give -g the number of cards. Under mpirun or srun, build the tests with MPI=1."
        yield Alarm(Symptom.ONE_RANK, run.place, "It ran on one card, and so measured no link.", check)
        return
    crossing = testbed.crossing(run)
    if evidence := _logged_detour(run, testbed, crossing) or (
        crossing is Crossing.BUS and _slow_bus(run, testbed, others)
    ):
        check = _CHECK_DOMAIN if (testbed.nodes(run) or 1) > 1 and testbed.spans_nodes else _CHECK_BUS
        on_pcie = testbed.bus_kind is None and (testbed.topology or testbed.card or "PCIe" in evidence)
        yield Alarm(Symptom.BUS_UNUSED, run.place, evidence, _CHECK_PCIE if on_pcie else check)
    crosses_network = crossing in (Crossing.NETWORK, Crossing.DOMAINS)
    if crosses_network and network.kind is not NetworkKind.ETHERNET and (evidence := _no_rdma(run, testbed, network)):
        yield Alarm(Symptom.RDMA_UNUSED, run.place, evidence, _CHECK_RDMA)


def fitted_link_alarms(before: Calibration, after: Calibration, testbed: Testbed, network: Network) -> Iterator[Alarm]:
    """For the bandwidths that only step times gave, and for training that is far slower than nccl-tests."""
    place = "the step times"
    # Until compute is pinned down, cards that are short of memory look just like a link that is a few times too slow.
    far_below = _FAR_BELOW if after.compute_scale else _FAR_BELOW**2
    rate = testbed.link_gb_s(testbed.bus_cards or 1)
    if rate and after.bus_gb_s and not before.bus_gb_s and after.bus_gb_s < far_below * rate:
        evidence = (
            f"They fit a bus of {format_bandwidth(after.bus_gb_s * 1e9)}, {after.bus_gb_s / rate:.0%} of its rate."
        )
        yield Alarm(Symptom.BUS_UNUSED, place, evidence, _CHECK_BUS)
    least = far_below * network.gbit_s / 8 if network.gbit_s else _TCP_GB_S
    fitted = not before.network_gb_s and network.kind is not NetworkKind.ETHERNET and after.network_gb_s
    if fitted and fitted < least:
        evidence = f"They fit a network of only {format_bandwidth(fitted * 1e9)} for each node."
        yield Alarm(Symptom.RDMA_UNUSED, place, evidence, _CHECK_RDMA)
    if after.traffic_scale and after.traffic_scale > 1 / far_below:
        evidence = f"Collectives take {after.traffic_scale:.1f} times as long in training as in nccl-tests."
        check = "Run the training with NCCL_DEBUG=INFO. Compare its library, container and variables with the test's."
        yield Alarm(Symptom.RDMA_UNUSED if before.network_gb_s else Symptom.BUS_UNUSED, place, evidence, check)


def uses_sockets(run: NcclRun) -> bool:
    return run.network == "Socket" or "NET/Socket" in run.transports


def _logged_detour(run: NcclRun, testbed: Testbed, crossing: Crossing | None) -> str | None:
    cards_each = (run.ranks or 0) // (testbed.nodes(run) or 1)
    if cards_each > 1:
        for name, value in run.settings.items():
            if (name[4:], value) in (("_P2P_DISABLE", "1"), ("_P2P_LEVEL", "LOC"), ("_P2P_LEVEL", "0")):
                return f"{name}={value} keeps the cards from talking to each other directly."
    direct = any(transport.startswith("P2P") for transport in run.transports)
    by_network = any(transport.startswith("NET") for transport in run.transports)
    if testbed.bus_kind and "SHM" in run.transports and not direct and (testbed.bus_cards or 2) > 1:
        return f"The cards have {testbed.bus_name}, but the log shows only {', '.join(run.transports)}."
    if crossing is Crossing.BUS and by_network and not direct:
        return "Cards of one node talk through the network."
    meant = run.settings.get("NCCL_MNNVL_ENABLE") == "0"
    if crossing is Crossing.NETWORK and by_network and testbed.spans_nodes and not meant:
        return (
            f"{testbed.bus_name} joins up to {testbed.bus_cards} cards, but these nodes talk only through the network."
        )
    return None


def _is_saturated(run: NcclRun) -> bool:
    return run.levelled_off or (run.measures_bandwidth and max(row.size for row in run.rows) >= _LARGE_MESSAGE)


def _slow_bus(run: NcclRun, testbed: Testbed, others: Sequence[NcclRun]) -> str | None:
    if not (run.ranks and run.is_ring and _is_saturated(run)):
        return None
    reached = f"{run.ranks} cards reached {format_bandwidth(run.busbw * 1e9)}"
    if rate := testbed.link_gb_s(run.ranks):
        if run.busbw < _FAR_BELOW * rate:
            return (
                f"{reached}, {run.busbw / rate:.0%} of the {format_bandwidth(rate * 1e9)} that {testbed.bus_name} has."
            )
    elif testbed.bus_kind:
        across = max((other.busbw for other in others if testbed.crossing(other) is Crossing.HOST), default=0)
        whole_island = run.ranks == testbed.bus_cards
        if run.busbw < _PCIE_GB_S or (whole_island and run.busbw < _CLEARLY_FASTER * across):
            return f"{reached} on {testbed.bus_name}, which is no more than PCIe gives."
    elif run.busbw < _HOST_MEMORY_GB_S:
        return f"{reached}, less than half of PCIe 3 x16. That is the speed of copying through the host's memory."
    return None


def _no_rdma(run: NcclRun, testbed: Testbed, network: Network) -> str | None:
    if uses_sockets(run):
        return "The library sent over TCP sockets, without RDMA."
    if not (run.ranks and run.is_ring and _is_saturated(run)):
        return None
    reached = f"{run.ranks} cards reached {format_bandwidth(run.busbw * 1e9)}"
    cards_each = run.ranks // (testbed.nodes(run) or 1)
    if network.gbit_s:
        rate = (
            network.gbit_s / 8 / network.oversubscription * min(1, cards_each / (testbed.gpus_per_node or cards_each))
        )
        if run.busbw < _FAR_BELOW * rate:
            return f"{reached}, {run.busbw / rate:.0%} of the {format_bandwidth(rate * 1e9)} that their adapters have."
    elif run.busbw < _TCP_GB_S and not run.network:
        return f"{reached}, which is the speed of TCP, or of adapters under 50 Gb/s."
    return None
