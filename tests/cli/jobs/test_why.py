import json

DRY_RUN = "run", "--dry-run"


def test_why_estimates_a_start_and_gives_the_flags_that_would_hasten_it(live):
    live.up()  # a server of its own, as estimates go by the jobs that have ended
    live.submit("sleep", "60", gpus=6, time_limit=7200)
    job = live.submit("true", gpus=4)
    said = live("why", job).stdout
    assert "Estimated start, not a promise: in about 2h.\n" in said
    assert "\n  --gpus 1 (fewer GPUs): at once\n" in said
    assert "\n".join(live.client.why(job).text).count("\n") + 1 == said.count("\n")


def test_a_dry_run_submits_nothing(lab):
    running = lab.submit("sleep", "60", gpus=8)
    flags = "--project", "language/evals", "--gpus", 4
    said = lab(*DRY_RUN, *flags, "--", "true").stdout
    assert said.startswith("Nothing was submitted.")
    assert "promised a start within" in said
    assert json.loads(lab(*DRY_RUN, "--json", *flags, "--", "true").stdout)["id"] is None
    assert "largest that fits" in lab.refused(*DRY_RUN, "--project", "vision", "--gpus", 9, "--", "true")
    assert next(lab.client.jobs()).id == running


def test_a_dry_run_on_a_new_machine_answers_without_starting_a_server(live):
    assert "would start at once" in live(*DRY_RUN, "--", "true").stdout
    assert not live.home.path.exists()


def test_a_dry_run_leaves_a_stopped_server_down(live):
    live.up()
    live("down")
    assert "rota up --detach" in live(*DRY_RUN, "--project", "vision", "--", "true", status=1).stderr
    assert not live.home.claimed()


def test_budget_shows_the_arithmetic_behind_each_standing(lab):
    lab.submit("sleep", "60", gpus=8)
    row = next(line for line in lab("budget", "--explain").stdout.splitlines() if line.startswith("vision"))
    arithmetic, standing = row.removeprefix("vision").split("=")
    terms = ([float(word) for word in term.split() if word not in "*/"] for term in arithmetic.split("+"))
    total = sum(weight * used / allocated for weight, used, allocated in terms)
    assert abs(total - float(standing)) < 0.01
