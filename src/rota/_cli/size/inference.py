"""`rota size inference`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota._cli.common import AsJson
from rota._cli.size.flags import (
    CardFlags,
    FlagGroup,
    ModelFlags,
    NetworkFlags,
    PilotPath,
    calibrated,
    option,
    parse_size,
    sizing_command,
)
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._sizing.inference.service import Service, Split

_LEAST_RATE = 1e-6


@dataclass(frozen=True)
class ServiceFlags(FlagGroup):
    prompt: Annotated[str | None, option("TOKENS", "The mean length of a prompt.")] = None
    output: Annotated[str | None, option("TOKENS", "The mean length of an answer.")] = None
    requests: Annotated[str | None, option("N/S", "Requests a second. With no rate, one replica is sized.")] = None
    output_rate: Annotated[str | None, option("TOKENS/S", "The same in tokens of output, such as 50k.")] = None
    first_token: Annotated[str | None, option("TIME", "The longest mean time to the first token, such as 1s.")] = None
    between_tokens: Annotated[str | None, option("TIME", "The same between tokens, such as 30ms.")] = None
    headroom: Annotated[str | None, option("SHARE", "Of the throughput, to leave unused. By default, 20%.")] = None
    weights: Annotated[str | None, option("FORMAT", "bf16 (the default), fp8, int8, fp4 or int4.")] = None
    cache: Annotated[str | None, option("FORMAT", "The same for the cache of keys and values.")] = None
    matrix_speedup: Annotated[str | None, option("N", "Of arithmetic in that format over bf16, such as 2.")] = None
    max_batch: Annotated[str | None, option("SEQUENCES", "The engine's limit for a pass. By default, 1024.")] = None
    max_gpus: Annotated[str | None, option("N", "The cards that there are.")] = None
    disaggregate: Annotated[
        bool, typer.Option("--disaggregate", help="Give prefill and decode replicas of their own.")
    ] = False

    def service(self) -> "Service":
        from rota._files.settings import parse_fraction
        from rota._files.values import parse_number
        from rota._sizing.inference.service import Service, parse_bits, parse_target
        from rota._sizing.units import parse_amount

        prompt, output = self._value("prompt", parse_size), self._value("output", parse_size)
        if prompt is None or output is None:
            raise InputError("Give --prompt and --output, the mean tokens in a prompt and in its answer.")
        if self.requests is not None and self.output_rate is not None:
            raise InputError("Give --requests or --output-rate, not both.")
        requests_s = self._value("requests", lambda text: parse_number(text.removesuffix("/s"), least=_LEAST_RATE))
        if tokens_s := self._value("output_rate", lambda text: parse_amount(text.removesuffix("/s"))):
            requests_s = tokens_s / output
        stated = {
            "first_token_s": self._value("first_token", parse_target),
            "between_tokens_s": self._value("between_tokens", parse_target),
            "headroom": self._value("headroom", parse_fraction),
            "weight_bits": self._value("weights", parse_bits),
            "cache_bits": self._value("cache", parse_bits),
            "matrix_speedup": self._value("matrix_speedup", partial(parse_number, least=0.1, most=16)),
            "most_batch": self._value("max_batch", parse_size),
            "most_gpus": self._value("max_gpus", parse_size),
        }
        given: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
        return Service(prompt, output, requests_s, apart=self.disaggregate, **given)


@dataclass(frozen=True)
class SplitFlags(FlagGroup):
    tp: Annotated[str | None, option("N", "Tensor-parallel cards. With none of these three, it searches.")] = None
    pp: Annotated[str | None, option("N", "Pipeline stages.")] = None
    ep: Annotated[str | None, option("N", "Copies of the attention that share one set of experts.")] = None

    def split(self) -> "Split | None":
        from rota._sizing.inference.service import Split

        return Split(*(self._value(name, parse_size) or 1 for name in ("tp", "pp", "ep"))) if self.given() else None


@sizing_command
def inference(
    model: ModelFlags,
    service: ServiceFlags,
    split: SplitFlags,
    cards: CardFlags,
    network: NetworkFlags,
    pilot: PilotPath = None,
    as_json: AsJson = False,
) -> None:
    """Find the cards for each replica of a model, and the replicas for a throughput and a latency."""
    from rota._cli.size.inference_views import plain_plan, print_plan
    from rota._cli.terminal import print_json
    from rota._sizing.inference.plan import plan_service

    if network.input is not None:
        raise InputError("--input is for training. For a service, give --requests or --output-rate.")
    found, wanted = model.find(), service.service()
    hardware, constants = calibrated(cards, network, pilot)
    plan = plan_service(found.shape, wanted, hardware, split.split(), constants)
    if as_json:
        print_json(plain_plan(found, wanted, hardware, plan))
    else:
        print_plan(found, wanted, hardware, plan)
    if not plan.met:
        raise typer.Exit(1)
