"""`rota size inference`."""

SERVICE = "inference --model llama3-70b --gpu H100 --prompt 2000 --output 500"


def test_the_command_prints_the_plan_and_fails_if_it_is_only_the_nearest(size, run_here):
    plan = size(f"{SERVICE} --output-rate 50k --first-token 1s --disaggregate --json")
    assert (plan["met"], plan["requests_s"], plan["validated"]) == (True, 100, False)
    assert [pool["phase"] for pool in plan["pools"]] == ["prefill", "decode"]
    status, shown, _ = run_here("size", *SERVICE.split(), "--between-tokens", "1ms")
    assert (status, "1 ms between tokens cannot be met" in shown) == (1, True)
    assert "with a unit" in size(f"{SERVICE} --between-tokens 30", status=2)
