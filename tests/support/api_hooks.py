"""Loaded by Schemathesis. Left alone, nearly all that it sends would stop at the first 404 or the first wrong field."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import schemathesis

from tests.support.api_samples import Samples

_RUN = json.loads(os.environ["ROTA_FUZZING"])
_SAMPLES = Samples(*_RUN["samples"])
_RANDOM = random.Random(_RUN["seed"])
_STEERED = 0.7  # of the requests; the rest go as they were generated


@schemathesis.hook
def before_call(context, case, kwargs) -> None:
    operation = case.operation.definition.raw["operationId"]
    if _RANDOM.random() < _STEERED:
        case.path_parameters = dict(_SAMPLES.places(operation, list(case.path_parameters or ())))
        if isinstance(case.query, dict):
            case.query = _few_of(case.query)
        if isinstance(case.body, dict):
            case.body = _SAMPLES.body(operation) | _few_of(case.body)
    if _number((case.path_parameters or {}).get("token_id")) == _RUN["token_id"]:
        case.path_parameters = dict(_SAMPLES.places(operation, ["token_id"]))
    if operation in ("remove_user", "change_user") and case.path_parameters.get("user_id") == _RUN["user"]:
        case.path_parameters = dict(_SAMPLES.places(operation, ["user_id"]))
    if isinstance(case.query, dict) and 0 < _number(case.query.get("wait")) <= 60:
        case.query["wait"] = 0.001


@schemathesis.hook
def after_call(context, case, response) -> None:
    operation = case.operation.definition.raw["operationId"]
    with Path("answers").open("a") as answers:
        print(operation, response.status_code, file=answers)
    if case.method == "POST" and response.status_code < 300:
        _SAMPLES.after_change(operation, response.content)


def _few_of(generated: dict) -> dict:
    names = _RANDOM.sample(list(generated), min(len(generated), _RANDOM.choice([0, 1, 1, 2, 3])))
    return {name: generated[name] for name in names}


def _number(value: object) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        return float(value[-1] if isinstance(value, list) and value else value)
    return 0
