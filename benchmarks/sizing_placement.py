"""Predicts what 512 GB300 cards gain from 8 groups of 16 nodes, each in one rack, under several assumptions."""

from dataclasses import replace

from rota._sizing.catalogue_file import read_catalogue
from rota._sizing.constants import DEFAULT_CONSTANTS
from rota._sizing.equipment import named_hardware
from rota._sizing.models import find_model
from rota._sizing.step import predict
from rota._sizing.training import Batch, Layout, Sharding

GPUS, GROUP, LENGTH = 512, 16, 4096
USUAL = {"model": "llama3-8b", "sequences": 1024, "sharding": Sharding.ZERO3, "tensor": 1, "together": 1, "share": 1.0}
CHANGES = {
    "as assumed": {},
    "scattered in runs of 2 nodes": {"together": 2},
    "scattered in runs of 4 nodes": {"together": 4},
    "half the network": {"share": 0.5},
    "half the batch": {"sequences": 512},
    "twice the batch": {"sequences": 2048},
    "3B parameters": {"model": "3B"},
    "70B parameters": {"model": "llama3-70b"},
    "gathers limited only by the links": {"constants": replace(DEFAULT_CONSTANTS, gather_share=1.0)},
    "only the optimizer sharded": {"sharding": Sharding.ZERO1},
    "nothing sharded": {"sharding": Sharding.NONE},
    "70B, tp 8, optimizer sharded": {"model": "llama3-70b", "tensor": 8, "sharding": Sharding.ZERO1},
}


def main() -> None:
    reference = named_hardware(read_catalogue(), "GB300")
    print(f"{reference.card}\n{reference.bus}\n{reference.network}")
    for name, change in CHANGES.items():
        case = USUAL | change
        shape, batch, data = find_model(case["model"]).shape, Batch(case["sequences"], LENGTH), GPUS // case["tensor"]
        micro_batch = min(4, batch.sequences // data)
        layout = Layout(data, case["tensor"], sharding=case["sharding"], micro_batch=micro_batch)
        hardware = replace(reference, network=replace(reference.network, share=case["share"]))
        packed, scattered = (
            predict(
                shape,
                batch,
                layout,
                replace(hardware, nodes_per_domain=nodes),
                case.get("constants", DEFAULT_CONSTANTS),
            )
            for nodes in (GROUP, case["together"])
        )
        print(
            f"{name:34} packed {packed.step_s:.3f} s, scattered {scattered.step_s:.3f} s: "
            f"{scattered.step_s / packed.step_s:.2f}{'' if packed.memory.fits else ' (does not fit)'}"
        )


if __name__ == "__main__":
    main()
