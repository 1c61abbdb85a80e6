import csv

import pytest

from rota._errors import InputError
from rota._sizing.catalogue_file import load_catalogue, read_catalogue
from rota._sizing.equipment import named_hardware
from tests.support.reference import SAMPLES, needs

FACTS = SAMPLES.parent / "sizing" / "hw_gpus.csv"


@pytest.fixture
def extended(tmp_path):
    def extended(text):
        (tmp_path / "own.yaml").write_text(text)
        return load_catalogue([tmp_path / "own.yaml"])

    return extended


def test_every_figure_names_a_listed_source():
    sources = {figure.source for entry in read_catalogue().entries for figure in entry.figures.values()}
    assert all(" " in source for source in sources)  # a mistyped key would stand for itself
    assert "Rota's catalogue" not in sources


@needs(FACTS)
def test_cards_agree_with_the_reference_facts():
    catalogue = read_catalogue()
    for row in csv.DictReader(FACTS.read_text().splitlines()):
        card = catalogue.card(row["gpu"])
        pairs = (card.bf16, "bf16_dense_tflops", 1e12), (card.bus_bandwidth, "scaleup_GBps_per_direction", 1e9)
        for value, column, unit in pairs:
            assert value == (float(row[column]) * unit if row[column] else None)


@pytest.mark.parametrize("name", ["H100", "h100-sxm", "NVIDIA H100 80GB HBM3", "H100_SXM5"])
def test_names_are_forgiving(name):
    assert read_catalogue().card(name).name == "H100-SXM"


def test_own_files_override_figure_by_figure_and_the_flag_wins_over_the_home(extended, tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_HOME", str(tmp_path))
    (tmp_path / "catalogue.yaml").write_text("cards: {c550: {power: 1 W, bus_bandwidth: 600 GB/s both ways}}")
    card = extended("cards: {C550: {power: 500 W, source: our quote}}").card("MetaX-C550")
    assert (card.power, card.bus_bandwidth, card.bus_cards) == (500, 300e9, 8)
    assert card.figures["power"].source == "our quote"
    assert card.figures["bus_bandwidth"].source == str(tmp_path / "catalogue.yaml")


def test_a_new_card_may_be_like_another(extended):
    card = extended("cards: {H800: {like: h100, bus_bandwidth: 400 GB/s both ways}}").card("h800")
    assert (card.bf16, card.bus_bandwidth) == (989e12, 200e9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnew: 1", "has version 2, but this Rota reads 1"),
        ("cards: {X: {memroy: 1 GB}}", "Did you mean 'memory'"),
        ("cards: {X: {bus_bandwidth: 900 GB/s}}", "line 1: cards.X.bus_bandwidth: .* one way or both"),
        ("cards: {X: {like: Y}, Y: {like: X}}", "cannot be like itself"),
        ("cards: {X: {node: DGX-Z}}", "cards.X.node: the catalogue has no node"),
        ("cards: {X: {aliases: [h100]}}", "already means H100-SXM"),
    ],
)
def test_a_mistake_in_a_file_is_named(extended, text, message):
    with pytest.raises(InputError, match=message):
        extended(text)


def test_a_smaller_node_has_a_smaller_bus_unless_the_bus_spans_a_rack():
    catalogue = read_catalogue()
    half = named_hardware(catalogue, "H100", 4)
    assert (half.bus.cards, half.bus.gb_s, half.network.gbit_s) == (4, 450, 1600)
    assert named_hardware(catalogue, "MI300X", 4).bus.gb_s == pytest.approx(3 * 64)
    assert named_hardware(catalogue, "GB300").bus.cards == 72
    assert named_hardware(catalogue, "C500", 8).bus.cards == 4
