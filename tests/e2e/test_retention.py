from tests.support.live import CLUSTER, Live
from tests.support.runs import until


def test_a_running_server_heeds_a_new_retention_of_logs(tmp_path):
    with Live(tmp_path) as live:
        live.up()
        live.client.wait(job := live.submit("echo", "hello"))
        assert live.log(job) == "hello\n"
        live("config", "apply", "--yes", live.write("short.yaml", f"{CLUSTER}\nretention: {{logs: 0.1s}}\n"))
        until(lambda: not (live.home.runs / f"{job}.1").exists())
        assert "retention.logs" in live.refused("logs", job)
        assert live.json("show", job)["state"] == "completed"
