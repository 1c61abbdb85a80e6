import pytest

from rota._errors import InputError
from rota._sizing import units


@pytest.mark.parametrize(
    "text",
    ["400Gb/s", "400 Gbps", "400gbps", "400 Gbit/s", "400GbE", "50GB/s", "50 GBps", "0.4Tb/s", "100GB/s both ways"],
)
def test_a_bandwidth_is_bytes_a_second_each_way(text):
    assert units.parse_bandwidth(text) == pytest.approx(50e9)


@pytest.mark.parametrize("text", ["400", "400G", "400 gb/s", "400GBPS", "400GB"])
def test_a_bandwidth_that_could_be_bits_or_bytes_is_refused_with_both_spellings(text):
    with pytest.raises(InputError, match="400Gb/s for bits or 400GB/s for bytes"):
        units.parse_bandwidth(text)


def test_a_bus_needs_its_direction():
    assert units.parse_bus_bandwidth("900 GB/s (bidirectional)") == units.parse_bus_bandwidth("450GB/s each way")
    with pytest.raises(InputError, match="'900GB/s each way' or '900GB/s both ways'"):
        units.parse_bus_bandwidth("900GB/s")


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_adapters, "8 x 400Gb/s", 400e9),
        (units.parse_bytes, "5TB", 5e12),
        (units.parse_bytes, "80 GiB", 80 * 2**30),
        (units.parse_amount, "70.6B", 70_600_000_000),
        (units.parse_amount, "1.5e12", 1.5e12),
        (units.parse_power, "10.2 kW", 10_200),
        (units.parse_flops, "2.5 PFLOPS", 2.5e15),
        (units.parse_latency, "5\N{MICRO SIGN}s", 5e-6),
        (units.parse_oversubscription, "3:2", 1.5),
        (units.parse_share, "25%", 0.25),
    ],
)
def test_other_quantities_are_read(parse, text, value):
    assert parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (units.parse_bandwidth, "0GB/s"),
        (units.parse_bandwidth, "1,800 GB/s"),
        (units.parse_bandwidth, "nan"),
        (units.parse_bytes, "5Tb"),
        (units.parse_amount, "1.5"),
        (units.parse_amount, "1e99"),
        (units.parse_power, "40"),
        (units.parse_oversubscription, "1:2"),
        (units.parse_oversubscription, "1:0"),
        (units.parse_share, "50"),
    ],
)
def test_what_is_unclear_or_impossible_is_refused(parse, text):
    with pytest.raises(InputError):
        parse(text)


def test_a_network_is_written_in_bits_and_bytes_with_its_direction():
    assert units.format_network(400e9) == "3,200 Gb/s (400 GB/s) each way"
