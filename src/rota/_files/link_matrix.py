"""Saved output of `nvidia-smi topo -m` or `mx-smi topo`: the kind of link between each two devices of a node."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rota._errors import InputError, quote
from rota._files.text_file import read_chunks
from rota._model.links import Islands, Link, islands_of

_LARGEST_FILE = 16 << 20
_SELF = "X"
# nvidia-smi underlines its header. A paste may keep the escape character, spell it out, or drop it.
_ESCAPE_CODE = re.compile(r"(?:\x1b|\^\[|\u241b|\ufffd)?\[[0-9;]*m")
_GPU = re.compile(r"GPU[0-9]+")
_NIC = re.compile(r"NIC[0-9]+|[a-z]\w*[0-9]\w*")  # older drivers give the device's own name, such as mlx5_0
_DIRECT = re.compile(r"NV[0-9]+|MX")
_LINK_BY_CODE = {
    **dict.fromkeys(("PIX", "PXB", "PHB", "NODE"), Link.PCIE),
    **dict.fromkeys(("SYS", "SOC", "ETH", "NA", "N/A"), Link.FAR),
}


@dataclass(frozen=True, slots=True)
class LinkMatrix:
    """Links are in the tool's own codes, such as NV12, MX, PIX and SYS."""

    gpu_links: tuple[tuple[str, ...], ...]  # from each GPU to each GPU
    nic_links: Mapping[str, tuple[str, ...]]  # from each network card to each GPU

    @property
    def gpus(self) -> int:
        return len(self.gpu_links)

    def islands(self) -> Islands:
        return islands_of(self.gpus, self.link)

    def link(self, one: int, other: int) -> Link:
        return _LINK_BY_CODE.get(self.gpu_links[one][other], Link.DIRECT)


@dataclass(frozen=True, slots=True)
class _Line:
    place: str
    words: list[str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")


def read_link_matrix(path: Path) -> LinkMatrix:
    return parse_link_matrix("".join(read_chunks(path, _LARGEST_FILE)), path)


def has_link_matrix(text: str) -> bool:
    return any(_is_header(line.words) for line in _lines(text, Path()))


def parse_link_matrix(text: str, path: Path) -> LinkMatrix:
    lines = _lines(text, path)
    headers = [line for line in lines if _is_header(line.words)]
    if not headers:
        raise InputError(
            f"{path} has no table of links between GPUs. Save the output of `nvidia-smi topo -m` or `mx-smi topo -m`."
        )
    if len(headers) > 1:
        raise headers[1].error("a second table begins here. Keep the output of one node in each file.")
    return _read_table(headers[0], lines[lines.index(headers[0]) + 1 :])


def _lines(text: str, path: Path) -> list[_Line]:
    return [
        _Line(f"{path}, line {number}", words)
        for number, line in enumerate(_ESCAPE_CODE.sub("", text).split("\n"), 1)
        if (words := line.replace("|", " ").split())
    ]


def _is_header(words: list[str]) -> bool:
    """The row of GPU0 begins alike, but goes on with its link to itself."""
    second = words[1] if len(words) > 1 else "CPU"
    return words[0] == "GPU0" and (second in ("GPU1", "CPU", "Node") or bool(_NIC.fullmatch(second)))


def _read_table(header: _Line, below: list[_Line]) -> LinkMatrix:
    gpus = [word for word in header.words if _GPU.fullmatch(word)]
    if header.words[: len(gpus)] != [f"GPU{index}" for index in range(len(gpus))]:
        raise header.error("the columns must begin with GPU0, GPU1 and so on, with none left out.")
    nics = [word for word in header.words[len(gpus) :] if _NIC.fullmatch(word)]
    row_by_name: dict[str, _Line] = {}
    for line in below:
        if line.words[0] in gpus:
            row_by_name.setdefault(line.words[0], line)
        elif _GPU.fullmatch(line.words[0]) and _SELF in line.words:
            raise line.error(f"{line.words[0]} has a row but no column. The lines may have been cut or wrapped.")
    if missing := next((gpu for gpu in gpus if gpu not in row_by_name), None):
        raise header.error(f"{missing} has a column but no row. The output may have been cut short.")
    rows = [_links(row_by_name[gpu], [*gpus, *nics]) for gpu in gpus]
    for one, gpu in enumerate(gpus):
        for other in range(one):
            if rows[one][other] != rows[other][one]:
                raise row_by_name[gpu].error(
                    f"the link from {gpu} to {gpus[other]} is {rows[one][other]}, but back it is {rows[other][one]}."
                )
    return LinkMatrix(
        tuple(row[: len(gpus)] for row in rows),
        {nic: tuple(row[column] for row in rows) for column, nic in enumerate(nics, len(gpus))},
    )


def _links(row: _Line, devices: list[str]) -> tuple[str, ...]:
    name, *codes = row.words[: 1 + len(devices)]
    if len(codes) < len(devices):
        raise row.error(f"{name} has no link to {devices[len(codes)]}. The lines may have been cut or wrapped.")
    for device, code in zip(devices, codes, strict=True):
        if device == name and code != _SELF:
            raise row.error(f"{name} should have {_SELF} in its own column, not {quote(code)}.")
        if device != name and code not in _LINK_BY_CODE and not _DIRECT.fullmatch(code):
            raise row.error(f"{quote(code)}, from {name} to {device}, is not a kind of link like NV4, MX, PIX or SYS.")
    return tuple(codes)
