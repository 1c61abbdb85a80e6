"""Where the server listens, and TLS. What listens beyond loopback does so in a network namespace of its own."""

import os
import socket
import subprocess
from contextlib import closing

import pytest

import rota
from rota._api.listening import Listening
from rota._home import Home
from rota._server.process.listening import Listener
from tests.support.certificates import certificate, needs_openssl
from tests.support.live import CLUSTER
from tests.support.ray_cluster import HEAD, RayCluster, needs_ray_hosts


@needs_openssl
def test_clients_trust_only_the_right_certificate_and_tls_is_remembered(live):
    cert, key = certificate(live.folder, "server", "DNS:localhost")
    live.up(CLUSTER, "--tls-cert", cert, "--tls-key", key)
    live("down")
    live("up", "--detach")
    by_number, token, ada = live.home.address().url, live.home.token(), {"ROTA_HOME": str(live.root / "ada")}
    url = by_number.replace("127.0.0.1", "localhost")
    assert url.startswith("https://")
    assert "self-signed" in live("login", url, "--token", token, status=1, **ada).stderr.replace("self s", "self-s")
    assert "mismatch" in live("login", by_number, "--token", token, "--ca", cert, status=1, **ada).stderr
    assert not (live.root / "ada").exists()
    with rota.Client(url.replace("https", "http"), token) as plain, pytest.raises(rota.RotaError, match="https://"):
        plain.queue()
    live("login", url, "--token", token, "--ca", cert, **ada)
    job = live.submit("sleep", "60")
    assert live("exec", job, "--", "echo", "inside", **ada).stdout == "inside\n"


def test_a_plain_server_is_told_from_one_with_tls(lab):
    url = lab.home.address().url.replace("http", "https")
    with rota.Client(url, "token") as client, pytest.raises(rota.RotaError, match="does not speak TLS"):
        client.queue()


def test_of_several_servers_the_client_uses_the_one_that_answers(lab):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        urls = f"http://127.0.0.1:{frozen.getsockname()[1]},{lab.home.address().url}"
        with rota.Client(urls, home=lab.home.path) as client:
            assert client.server().cluster == "lab"


@needs_ray_hosts
def test_beyond_loopback_it_needs_tls_or_consent_and_has_a_fixed_port(tmp_path):
    with RayCluster(tmp_path) as host:
        up = ("up", "--config", host.write("cluster.yaml", CLUSTER), "--emulate", "--detach", "--listen", "0.0.0.0")
        assert "--tls-cert" in host.refused(*up)
        host(*up, "--insecure")
        host("down")
        host("up", "--detach")
        host.add_host("laptop")
        with host.on("laptop"):
            laptop = {"ROTA_HOME": str(tmp_path / "laptop"), "no_proxy": "*"}
            assert "no TLS" in host("login", f"http://{HEAD}:7600", "--token", host.home.token(), **laptop).stderr
        assert "other settings" in host("up", "--detach", "--listen", "127.0.0.1", status=1).stderr


@needs_openssl
def test_a_certificate_that_cannot_be_used_is_refused_with_its_cause(tmp_path):
    (cert, key), (_, other_key) = (certificate(tmp_path, name, "DNS:localhost") for name in "ab")
    locked = tmp_path / "locked.key"
    subprocess.run(["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:secret", "-out", locked], check=True)
    causes = {(cert, other_key): "mismatch", (key, key): "no certificate", (cert, cert): "no private key"}
    causes |= {(cert, locked): "passphrase", (cert, tmp_path / "none"): "No such file"}
    for files, cause in causes.items():
        with pytest.raises(rota.InputError, match=cause):
            Listener(Home(tmp_path), Listening(None, *map(os.fspath, files)), 0)
    with closing(Listener(Home(tmp_path), Listening(None, str(cert), str(key)), 0)) as listener:
        assert listener.url.startswith("https://127.0.0.1:")
