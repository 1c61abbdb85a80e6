"""MIG GPUs and their instances laid out for people."""

from collections.abc import Sequence

from rota._api.arrays import write_indexes
from rota._api.records import MigGpu, Node
from rota._cli.terminal import Cell, Style, Styled, print_line, print_paragraph, print_table
from rota._model.sightings import Holder, InstanceSeen

_MOST_GPUS = 64


def sizes(node: Node) -> str | None:
    """'GPUs 0-1, in sizes 1 (10G), 2 (20G)'."""
    if not node.mig:
        return None
    each = [f"{size} ({memory:g}G)" for size, memory in sorted(node.mig[0].memory_gb.items())]
    return f"GPU{'s' * (len(node.mig) > 1)} {write_indexes([gpu.gpu for gpu in node.mig])}, in sizes {', '.join(each)}"


def print_instances(nodes: Sequence[Node]) -> None:
    """A row for each instance. In a large cluster, only for the GPUs that need a look."""
    gpus = [(node.name, gpu) for node in nodes for gpu in node.mig]
    shown = gpus if len(gpus) <= _MOST_GPUS or len(nodes) == 1 else [pair for pair in gpus if _is_troubled(pair[1])]
    if not shown:
        return
    print_line()
    rows = [row for name, gpu in shown for row in _rows(name, gpu)]
    print_table(["NODE", ">MIG GPU", "SLICES", ">SIZE", "HELD BY", "INSTANCE"], rows, clip=True)
    for name, gpu in shown:
        if gpu.problem:
            print_paragraph(f"GPU {gpu.gpu} of {name} takes no new job. {gpu.problem}", Style.RED)


def _rows(node: str, gpu: MigGpu) -> list[Sequence[Cell]]:
    rows: list[Sequence[Cell]] = [
        (write_indexes(each.slices), str(each.size), _holder(each), each.uuid or "-") for each in gpu.instances
    ]
    taken = {number for each in gpu.instances for number in each.slices}
    if idle := [number for number in range(gpu.slices) if number not in taken]:
        rows.append((write_indexes(idle), "", Styled("unknown" if gpu.problem else "idle", Style.DIM), ""))
    return [(*(("", "") if index else (node, str(gpu.gpu))), *row) for index, row in enumerate(rows)]


def _holder(instance: InstanceSeen) -> Cell:
    if instance.holder is Holder.SET_ASIDE:
        return Styled("set aside: still in use", Style.YELLOW)
    return f"job {instance.job}" if instance.job else "another program"


def _is_troubled(gpu: MigGpu) -> bool:
    return bool(gpu.problem) or any(each.holder is Holder.SET_ASIDE for each in gpu.instances)
