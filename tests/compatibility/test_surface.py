import subprocess
import sys
from copy import deepcopy
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated

import pytest
import typer

import rota
from tests.compatibility.record_surface import PARTS, present
from tests.support.surface import commands, python, record, routes


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return present(tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("part", PARTS)
def test_all_that_was_promised_is_kept_and_all_that_is_new_is_recorded(today, part):
    recorded = record.read(record.FOLDER / f"{part}.txt")
    assert record.breaches(recorded, today[part]) == [], "These were promised for ever."
    new = record.unrecorded(recorded, today[part])
    assert new == [], "If these are meant for ever, run: python -m tests.compatibility.record_surface"


def _function(signature):
    exec(f"def call{signature}: ...", names := {})
    return python.facts([SimpleNamespace(__name__="module", __all__=["call"], call=names["call"])])


@pytest.mark.parametrize(
    ("signature", "breach"),
    [
        ("(a: int | str, b: int = 1, c: int = 2) -> int", None),
        ("(a: int | str | None = None, b: int = 1) -> int", None),
        ("(a: int | str) -> int", "module.call(b): no longer 'default 1'"),
        ("(a: int, b: int = 1) -> int", "module.call(a): no longer 'takes str'"),
        ("(a: int | str, b: int = 2) -> int", "module.call(b): no longer 'default 1'"),
        ("(a: int | str, *, b: int = 1) -> int", "module.call(b): no longer 'position 2'"),
        ("(a: int | str, b: int = 1, *, c: int) -> int", "module.call: now 'needs c'"),
        ("(a: int | str, b: int = 1) -> int | None", "module.call: no longer 'returns int'"),
    ],
)
def test_a_signature_may_widen_and_never_narrow(signature, breach):
    before, after = _function("(a: int | str, b: int = 1) -> int"), _function(signature)
    assert record.breaches(before, after)[:1] == ([breach] if breach else [])
    assert breach or record.unrecorded(before, after)


def test_a_flag_that_goes_or_comes_to_be_needed_is_a_breach():
    def old(gpus: Annotated[int, typer.Option("--gpus", "-g")] = 1): ...
    def new(gpus: Annotated[int, typer.Option("--gpus")]): ...

    apps = typer.Typer(add_completion=False), typer.Typer(add_completion=False)
    for app, command in zip(apps, (old, new), strict=True):
        app.command()(command)
    assert record.breaches(*map(commands.facts, apps)) == [
        "rota --gpus: no longer 'also -g'",
        "rota --gpus: no longer 'default '1''",
        "rota --gpus: no longer 'optional'",
        "rota: now 'needs --gpus'",
    ]


@pytest.mark.parametrize(
    ("schema", "breaches"),
    [({"maximum": 200}, 0), ({}, 0), ({"maximum": 50}, 1), ({"maximum": 100, "minimum": 1}, 1)],
)
def test_a_routes_bound_may_only_be_eased(schema, breaches):
    parameter = {"in": "query", "name": "limit", "schema": {"maximum": 100}}
    old = {"components": {"schemas": {}}, "paths": {"/jobs": {"get": {"parameters": [parameter], "responses": {}}}}}
    new = deepcopy(old)
    new["paths"]["/jobs"]["get"]["parameters"][0]["schema"] = schema
    assert len(record.breaches(routes.facts(old), routes.facts(new))) == breaches


def test_the_record_is_only_ever_added_to(tmp_path):
    path = tmp_path / "record.txt"
    record.add_to(path, {("a", "command"), ("a", "needs --out")})
    record.add_to(path, {("a", "command"), ("b", "command")})
    with pytest.raises(SystemExit, match="b: no longer 'command'"):
        record.add_to(path, {("a", "command"), ("c", "command")})
    assert path.read_text() == "a: command; needs --out\nb: command\n"


@pytest.mark.parametrize("module", ["rota", "rota.ensemble", "rota.mig"])
def test_a_module_shows_only_its_public_names(module):
    module = import_module(module)
    assert [name for name in dir(module) if not name.startswith("_")] == sorted(module.__all__)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError):
        rota.Scheduler  # noqa: B018


def test_importing_the_package_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import rota; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["rota"]
