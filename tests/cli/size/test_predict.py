"""`rota size predict` and `rota size catalogue`."""

import csv

import pytest

JOB = "predict --model llama3-8b --global-batch 256"


def test_a_tight_layout_is_mentioned_and_chosen_only_when_nothing_else_fits(size):
    job = "predict --model llama3-405b --gpu H100 --dp 64 --tp 8 --pp 16 --global-batch 2048"
    roomy = size(f"{job} --json")
    assert (roomy["tight"], roomy["layout"]["recompute"]) == (False, "full")
    assert any(note.startswith("A framework tuned for memory could take") for note in roomy["notes"])
    assert "fits only in a framework tuned for memory" in size(f"{job} --recompute none")


def test_it_shows_its_working_and_how_to_place_the_job(size):
    text = size("predict --model mixtral --seq 4096 --batch-tokens 4M --gpu gb300 --nodes 16")
    for part in ("likely within", "not validated", "pipeline bubble", "EACH WAY", "optimizer", "RUNNERS-UP", "SHARP"):
        assert part in text
    assert "1,024 x 4,096" in text
    assert "rota run --gpus 64 --nodes 16 --pack rack" in text


def test_the_parts_add_up_and_a_slower_network_shows(size):
    fixed = f"{JOB} --gpu h100 --dp 64 --sharding fsdp --json"
    fast, slow = size(fixed), size(f"{fixed} --network 2x100Gb/s --oversubscription 2:1 --network-share 50%")
    assert slow["step_s"] == pytest.approx(
        sum(slow[f"{p}_s"] for p in ("compute", "bus", "network", "bubble", "input"))
    )
    assert slow["network_s"] > 10 * fast["network_s"]
    assert (fast["hardware"]["network"]["gbit_s"], slow["hardware"]["network"]["gbit_s"]) == (3200, 200)


def test_flags_and_a_table_agree(size, tmp_path):
    (tmp_path / "runs.csv").write_text(
        "gpu,gpus,gpus_per_node,network_gbps,layers,hidden,heads,vocab,seq,global_batch,tp\n"
        "A100-80GB,16,8,1600,24,2048,16,50000,2048,64,2\n"
    )
    (row,) = csv.DictReader(size("predict runs.csv").splitlines())
    flags = "--layers 24 --hidden 2048 --heads 16 --vocab 50000 --seq 2048 --global-batch 64 --gpu a100 --dp 8 --tp 2"
    step_s = size(f"predict {flags} --sharding none --recompute none --micro-batch 1 --json")["step_s"]
    assert float(row["predicted_step_s"]) == pytest.approx(step_s, rel=1e-5)
    assert size("predict runs.csv --json")[0]["predicted_step_s"] == step_s
    assert "--sharp would not count" in size("predict runs.csv --sharp", 2)


def test_a_whole_layout_that_does_not_fit_is_predicted_with_a_warning(size):
    assert "does not fit" in size(f"{JOB} --gpu h100 --dp 8 --sharding none --recompute none --micro-batch 8")


def test_metaxlink_is_asked_for_and_a_pilot_answers(size, tmp_path):
    assert "does not guess. Give --bus" in size(f"{JOB} --gpu c550 --gpus 8", 2)
    (tmp_path / "pilot.yaml").write_text("version: 1\ngpu: MetaX-C550\nbus_gb_s: 200\n")
    assert size(f"{JOB} --gpus 8 --pilot pilot.yaml --json")["hardware"]["bus"]["measured_gb_s"] == 200
    bus = size(f"{JOB} --gpus 8 --pilot pilot.yaml --bus '100GB/s both ways' --json")["hardware"]["bus"]
    assert (bus["gb_s"], bus["measured_gb_s"]) == (50, None)
    assert "The pilot measured MetaX-C550" in size(f"{JOB} --gpus 8 --gpu h100 --pilot pilot.yaml", 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gpus 8", "Give --gpu"),
        ("--gpu h100", "Give the size of the job"),
        ("--gpu h100 --gpus 16 --network 400G", "--network: '400G' could be bits or bytes"),
        ("--gpu h100 --gpus 64 --tp 3", "does not divide the 64 cards"),
        ("--gpu h100 --gpus 8 --bus-kind pcie", "Give --bus"),
        ("--gpu h100 --gpus 1", "The fewest cards that fit it are"),
        ("--gpu h100 --gpus 8 --layers 100000000", "limit"),
    ],
)
def test_a_mistake_names_its_cause(size, flags, message):
    assert message in size(f"{JOB} {flags}", 2)


def test_the_catalogue_shows_sources_and_gaps(size):
    assert "MetaX-C600" in size("catalogue")
    assert "Not known: bf16, bus_bandwidth." in size("catalogue c550")
    figure = size("catalogue h100 --json")["figures"]["bus_bandwidth"]
    assert (figure["value"], figure["unit"]) == (450e9, "bytes/s each way")
    assert size("catalogue gpt-3 --json")["layers"] == 96
