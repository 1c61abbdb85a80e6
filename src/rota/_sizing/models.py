"""Finding a model: a preset, a Hugging Face config.json, or a typical one of some size."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from rota._errors import InputError, NotFoundError, quote, suggest
from rota._sizing.hf_config import latent_attention_weights, read_config
from rota._sizing.training import Shape
from rota._sizing.units import format_amount, parse_amount


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    shape: Shape
    length: int | None = None  # of the sequences that it was pretrained on, for the most part
    notes: tuple[str, ...] = ()  # sentences on what was assumed


def _gpt(name: str, layers: int, hidden: int, heads: int, vocab: int = 50257, length: int = 2048) -> Model:
    return Model(name, Shape(layers, hidden, heads, heads, 4 * hidden, vocab, tied_embeddings=True), length)


def _gated(layers: int, hidden: int, heads: int, kv_heads: int, ffn: int, vocab: int) -> Shape:
    return Shape(layers, hidden, heads, kv_heads, ffn, vocab, gated=True)


def _mixture(dense: Shape, experts: int, per_token: int, ffn: int | None = None) -> Shape:
    return replace(dense, experts=experts, experts_per_token=per_token, expert_ffn=ffn, head_size=128)


_MISTRAL_7B = _gated(32, 4096, 32, 8, 14336, 32000)
_DEEPSEEK_V3 = replace(
    _mixture(_gated(61, 7168, 128, 128, 18432, 129280), 256, 8, 2048),
    head_size=160,  # the mean of its queries' 192 and its values' 128
    attention_weights=latent_attention_weights(
        7168, 128, query_rank=1536, kv_rank=512, plain=128, rotary=64, value=128
    ),
    latent_cache=512 + 64,
    shared_ffn=2048,
    dense_layers=3,
)

PRESETS = {
    model.name: model
    for model in (
        _gpt("gpt2-1.5b", 48, 1600, 25, length=1024),
        _gpt("gpt3-2.7b", 32, 2560, 32),
        _gpt("gpt3-6.7b", 32, 4096, 32),
        _gpt("gpt3-13b", 40, 5120, 40),
        _gpt("gpt3-175b", 96, 12288, 96),
        _gpt("mt-nlg-530b", 105, 20480, 128, vocab=51200),
        Model("llama2-7b", _gated(32, 4096, 32, 32, 11008, 32000), 4096),
        Model("llama2-13b", _gated(40, 5120, 40, 40, 13824, 32000), 4096),
        Model("llama2-70b", _gated(80, 8192, 64, 8, 28672, 32000), 4096),
        Model("llama3-1b", replace(_gated(16, 2048, 32, 8, 8192, 128256), tied_embeddings=True), 8192),
        Model("llama3-3b", replace(_gated(28, 3072, 24, 8, 8192, 128256), tied_embeddings=True), 8192),
        Model("llama3-8b", _gated(32, 4096, 32, 8, 14336, 128256), 8192),
        Model("llama3-70b", _gated(80, 8192, 64, 8, 28672, 128256), 8192),
        Model("llama3-405b", _gated(126, 16384, 128, 8, 53248, 128256), 8192),
        Model("mistral-7b", _MISTRAL_7B, 8192),
        Model("mixtral-8x7b", _mixture(_MISTRAL_7B, 8, 2), 32768),
        Model("mixtral-8x22b", _mixture(_gated(56, 6144, 48, 8, 16384, 32000), 8, 2)),
        Model("qwen2.5-7b", _gated(28, 3584, 28, 4, 18944, 152064), 4096),
        Model("qwen2.5-14b", _gated(48, 5120, 40, 8, 13824, 152064), 4096),
        Model("qwen2.5-32b", _gated(64, 5120, 40, 8, 27648, 152064), 4096),
        Model("qwen2.5-72b", _gated(80, 8192, 64, 8, 29568, 152064), 4096),
        Model("qwen3-8b", _gated(36, 4096, 32, 8, 12288, 151936), 4096),
        Model("qwen3-32b", replace(_gated(64, 5120, 64, 8, 25600, 151936), head_size=128), 4096),
        Model("qwen3-30b-a3b", _mixture(_gated(48, 2048, 32, 4, 6144, 151936), 128, 8, 768), 4096),
        Model("qwen3-235b-a22b", _mixture(_gated(94, 4096, 64, 4, 12288, 151936), 128, 8, 1536), 4096),
        Model("deepseek-v3", _DEEPSEEK_V3, 4096),
    )
}
_PRESET_BY_ALIAS = {
    "gpt3": "gpt3-175b",
    "gpt-175b": "gpt3-175b",
    "gpt2-xl": "gpt2-1.5b",
    "llama-405b": "llama3-405b",
    "mixtral": "mixtral-8x7b",
    "qwen2-7b": "qwen2.5-7b",
    "qwen2-72b": "qwen2.5-72b",
    "qwen3-30b": "qwen3-30b-a3b",
    "qwen3-235b": "qwen3-235b-a22b",
    "deepseek-r1": "deepseek-v3",
    "deepseek-v3-671b": "deepseek-v3",
}
# What a hub's name adds without changing the shape.
_TRIMMINGS = re.compile(r"^meta-|(?<=llama3)\.[123]|(?<=llama-3)\.[123]|(?:-(?:instruct|chat|base|hf|v0\.[0-9]))+$")
_SIZE = re.compile(r"[0-9.]+\s*[mbt]|[0-9.]+e[0-9]+", re.IGNORECASE)
_SMALLEST, _LARGEST = 10**7, 10**14


def find_model(text: str) -> Model:
    """A file or folder that exists comes first, as the user made it."""
    path = Path(text)
    if text and _exists(path):
        shape, notes = read_config(path)
        return Model(text, shape, notes=notes)
    if preset := find_preset(text):
        return preset
    if _SIZE.fullmatch(text.strip()):
        return _typical_model(parse_amount(text))
    if text.lower().endswith(".json") or "/" in text:
        raise NotFoundError(
            f"{text} does not exist. Rota contacts no hub: download the model's config.json and name that."
        )
    raise NotFoundError(
        f"there is no preset or file {quote(text)}. {suggest(text, PRESETS)} `rota size catalogue` lists the presets."
    )


def find_preset(name: str) -> Model | None:
    """By any spelling, such as a hub's meta-llama/Llama-3.1-70B-Instruct."""
    wanted = _plain(_TRIMMINGS.sub("", name.strip().lower().rpartition("/")[2]))
    spellings = {preset: preset for preset in PRESETS} | _PRESET_BY_ALIAS
    return next((PRESETS[preset] for spelling, preset in spellings.items() if _plain(spelling) == wanted), None)


def _typical_model(parameters: int) -> Model:
    """A dense model in Llama 3's proportions: about 128 of width for each layer."""
    if not _SMALLEST <= parameters <= _LARGEST:
        raise InputError(f"a model's size must be from {format_amount(_SMALLEST)} to {format_amount(_LARGEST)}.")
    width = (parameters * 128 / 13) ** (1 / 3)  # a layer holds about 13 times its width squared
    step = 1024 if width > 2048 else 128
    hidden = round(width / step) * step
    heads = hidden // 128
    vocab = 128256 if parameters >= 3e9 else 32000 if parameters >= 2e8 else 4096
    one_layer = _gated(1, hidden, heads, heads if heads % 8 else 8, hidden * 7 // 2, vocab)
    layers = max(1, round((parameters - one_layer.embedding_parameters) / one_layer.common_parameters))
    note = "The model's shape is assumed from its size, in Llama 3's proportions. Give a config.json for its own."
    return Model(format_amount(parameters), replace(one_layer, layers=layers), notes=(note,))


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long for a file's name
        return False
