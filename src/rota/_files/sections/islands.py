"""The `islands` of a pool: lists of GPUs, or the name of a file of saved `topo` output."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

from rota._errors import InputError, quote
from rota._files.link_matrix import read_link_matrix
from rota._files.yaml_reader import YamlValue
from rota._model.links import Islands
from rota._model.units import counted

_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


def read_islands(value: YamlValue, gpus: int) -> Islands:
    if value.absent:
        return ()
    if not value.is_sequence:
        return value.required(partial(_from_file, folder=Path(value.node.source).parent, gpus=gpus))
    parse = partial(parse_gpus, gpus=gpus)
    islands = [[gpu for part in island.sequence() for gpu in part.required(parse)] for island in value.sequence()]
    times_listed = Counter(gpu for island in islands for gpu in island)
    for gpu in range(gpus):
        if times_listed[gpu] != 1:
            found = f"is listed {times_listed[gpu]} times" if times_listed[gpu] else "is missing"
            raise value.error(f"GPU {gpu} {found}. Each GPU belongs to one island, as in [0-3, 4-7].")
    ordered = sorted(tuple(sorted(island)) for island in islands if island)
    return tuple(ordered) if len(ordered) > 1 else ()


def _from_file(name: str, folder: Path, gpus: int) -> Islands:
    if all(map(_RANGE.fullmatch, name.split(","))):
        raise InputError(f"write islands as a list, like [{name}], or name a file of `nvidia-smi topo -m` output.")
    matrix = read_link_matrix(folder / name)
    if matrix.gpus != gpus:
        raise InputError(f"{folder / name} describes {counted(matrix.gpus, 'GPU')}, but these nodes have {gpus}.")
    return matrix.islands()


def parse_gpus(text: str, gpus: int) -> range:
    match = _RANGE.fullmatch(text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"{quote(text)} is not a GPU's index, or a range like 0-3.")
    if (last := int(match[2] or match[1])) >= gpus:
        raise InputError(f"there is no GPU {last}: these nodes have {counted(gpus, 'GPU')}, numbered from 0.")
    return range(int(match[1]), last + 1)
