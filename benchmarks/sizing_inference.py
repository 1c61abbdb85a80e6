"""Sets the inference model beside NVIDIA's published TensorRT-LLM figures, and fits its one constant again.

The throughputs are all those for dense models in FP8 on H100 and H200 in docs/source/performance/perf-overview.md
at commit 00f37686 of NVIDIA/TensorRT-LLM. The times to the first token are those for LLaMA 70B in
docs/source/performance.md at 3d917e1b. An FP8 run is taken to have an FP8 cache, and twice the matrix rate of BF16.
"""

from dataclasses import replace
from statistics import fmean

from rota._sizing.catalogue_file import read_catalogue
from rota._sizing.equipment import named_hardware
from rota._sizing.inference.plan import plan_service
from rota._sizing.inference.replica import MATRIX_EFFICIENCY
from rota._sizing.inference.service import Service, Split
from rota._sizing.models import find_model

LENGTHS = [
    (128, 128), (128, 2048), (128, 4096), (500, 2000), (1000, 1000),
    (1000, 2000), (2048, 128), (2048, 2048), (5000, 500), (20000, 2000),
]  # fmt: skip
OUTPUT_TOKENS_S = {  # by model, card and tp; one for each of LENGTHS
    ("llama3-8b", "H100", 1): [28312, 22714, 14325, 17660, 15220, 13899, 3450, 9305, 3459, 1351],
    ("llama3-8b", "H200", 1): [27911, 26221, 18027, 20770, 17744, 16828, 3538, 12194, 3902, 1804],
    ("llama3-70b", "H100", 2): [6378, 6651, 4199, 5222, 4205, 4146, 762, 3082, 898, 437],
    ("llama3-70b", "H200", 1): [3803, 4336, 2872, 3666, 2909, 2994, 442, 2003, 566, 283],
    ("llama3-405b", "H100", 8): [3627, 4340, 3116, 3994, 2919, 2895, 453, 2296, 610, 345],
    ("llama3-405b", "H200", 8): [3814, 5348, 4741, 4724, 3330, 3722, 456, 2948, 650, 505],
}
FIRST_TOKEN_MS = {("H100", 128): 26, ("H100", 2048): 109, ("A100", 128): 47, ("A100", 2048): 377}  # tp 4, one request
FP8 = {"weight_bits": 8, "cache_bits": 8, "matrix_speedup": 2}


def errors_of(row: tuple[str, str, int], efficiency: float) -> list[float]:
    model, card, tensor = row
    shape, hardware = find_model(model).shape, named_hardware(read_catalogue(), card)
    rate = hardware.card.matmul_tflops * efficiency / MATRIX_EFFICIENCY
    hardware = replace(hardware, card=replace(hardware.card, matmul_tflops=rate))
    return [
        plan_service(shape, Service(*lengths, headroom=0, **FP8), hardware, Split(tensor)).tokens_s / tokens_s - 1
        for lengths, tokens_s in zip(LENGTHS, OUTPUT_TOKENS_S[row], strict=True)
    ]


def mean_error(models: set[str], efficiency: float) -> float:
    return fmean(abs(error) for row in OUTPUT_TOKENS_S if row[0] in models for error in errors_of(row, efficiency))


def main() -> None:
    catalogue, models = read_catalogue(), {model for model, _, _ in OUTPUT_TOKENS_S}
    print("error in throughput, for", " ".join(f"{prompt}/{output}" for prompt, output in LENGTHS))
    for row in OUTPUT_TOKENS_S:
        print("{:12} {} tp {}".format(*row), *(f"{error:+5.0%}" for error in errors_of(row, MATRIX_EFFICIENCY)))
    print(f"mean error {mean_error(models, MATRIX_EFFICIENCY):.1%}, with a matrix efficiency of {MATRIX_EFFICIENCY}")
    for model in sorted(models):
        _, fitted = min((mean_error(models - {model}, step / 20), step / 20) for step in range(10, 21))
        print(f"{model} left out of the fit: efficiency {fitted}, its mean error {mean_error({model}, fitted):.1%}")
    for (card, prompt), published_ms in FIRST_TOKEN_MS.items():
        service = Service(prompt, 1, requests_s=1e-3, **(FP8 if card == "H100" else {}))
        plan = plan_service(find_model("llama2-70b").shape, service, named_hardware(catalogue, card), Split(4))
        print(f"first token, {card}, {prompt} in: {plan.pools[0].prefill.seconds * 1e3:.0f} ms, against {published_ms}")


if __name__ == "__main__":
    main()
