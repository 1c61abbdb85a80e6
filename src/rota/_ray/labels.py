"""Between the labels of a Ray node and those of Rota's."""

import hashlib
import re
from collections.abc import Mapping

from rota._model.links import NVLINK_LABEL

GPU_DOMAIN = "ray.io/gpu-domain"
ACCELERATOR_TYPE = "ray.io/accelerator-type"
ROLE = "rota/role"  # any value but "node" keeps Rota's jobs off the node
NAME = "rota/name"
IDENTITY = "rota/identity"  # tells a node that joins again from another of the same name
EMULATED_GPUS = "rota/emulated-gpus"

_LEVEL_BY_RAY_LABEL = {
    GPU_DOMAIN: NVLINK_LABEL,
    "ray.io/availability-region": "region",
    "ray.io/availability-zone": "zone",
}
WORD = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?")  # a label's value, and so a node's name


def from_ray(labels: Mapping[str, str]) -> dict[str, str]:
    """By level. A label with no prefix is taken as it is."""
    known = {level: labels[label] for label, level in _LEVEL_BY_RAY_LABEL.items() if labels.get(label)}
    return known | {label: value for label, value in labels.items() if value and "/" not in label}


def to_ray(by_level: Mapping[str, str], gpu_type: str = "") -> dict[str, str]:
    labels = {ray_word(level): ray_word(value) for level, value in by_level.items()}
    if domain := by_level.get(NVLINK_LABEL):
        labels[GPU_DOMAIN] = ray_word(domain)
    return labels | ({ACCELERATOR_TYPE: ray_word(gpu_type)} if gpu_type else {})


def ray_word(text: str) -> str:
    """The text in the few characters that Ray allows in a label. The domain p1/r1 becomes p1.r1."""
    if WORD.fullmatch(dotted := text.replace("/", ".")):
        return dotted
    readable = re.sub(r"[^a-zA-Z0-9]+", "-", text)[:50].strip("-")
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:8]}".lstrip("-")
