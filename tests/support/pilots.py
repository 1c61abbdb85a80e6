"""Made-up output of nccl-tests and `topo -m`, from a latency and a bandwidth, and `rota size pilot` in this process."""

import json

from typer.testing import CliRunner

from rota._cli.size.app import app

SIZES = tuple(8 * 4**power for power in range(16))
_FIGURES = "     time   algbw   busbw #wrong"


def nccl_output(ranks, nodes, gb_s, latency_s=30e-6, *, gpu="NVIDIA H100 80GB HBM3", sizes=SIZES, debug=(), passes=2):
    """An all-reduce, or with one pass an all-gather."""
    each = ranks // nodes
    lines = [f"# nThread 1 nGpus 1 minBytes {sizes[0]} maxBytes {sizes[-1]} step: 4(factor)", "# Using devices"]
    lines += (
        f"#  Rank {rank:2} Group  0 Pid {900 + rank:6} on node{rank // each} device {rank % each:2} [0000:1b:00] {gpu}"
        for rank in range(ranks)
    )
    lines += (f"node0:900:900 [0] NCCL INFO {message}" for message in debug)
    lines.append(f"#       size         count      type   redop    root{_FIGURES}{_FIGURES}")
    factor = passes * (ranks - 1) / ranks
    for size in sizes:
        seconds = latency_s + size * factor / (gb_s * 1e9)
        algbw = size / seconds / 1e9
        figures = f"  {seconds * 1e6:7.1f}  {algbw:6.2f}  {algbw * factor:6.2f}      0"
        lines.append(f"{size:12}  {size // 4:12}     float  {'sum' if passes == 2 else 'none':>6}      -1{figures * 2}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", ""])


def topo_output(gpus, code, island=None):
    def link(one, other):
        return "X" if one == other else code if one // (island or gpus) == other // (island or gpus) else "SYS"

    names = [f"GPU{index}" for index in range(gpus)]
    rows = [[name, *(link(one, other) for other in range(gpus)), "0-63"] for one, name in enumerate(names)]
    return "".join("\t".join(row) + "\n" for row in [["", *names, "CPU Affinity"], *rows])


def size(*words):
    """What a command of `rota size` prints."""
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def pilot(folder, *texts, flags=""):
    """The report on files with these texts."""
    paths = [folder / f"file{number}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return json.loads(size("pilot", *paths, *flags.split(), "--json"))


def faults(report):
    return [warning["fault"] for warning in report["warnings"]]
