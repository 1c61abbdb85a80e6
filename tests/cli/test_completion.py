import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from rota._cli.commands import app_for
from rota._cli.completion import values
from rota._cli.completion.line import offer_for
from rota._errors import InputError
from rota._shells import Shell
from tests.support.live import Live
from tests.support.screens import Screen

ODD_PROJECT = "r&d 'x' $(touch pwned)!"
CLUSTER = f"""\
nodes: [{{names: [alpha, beta], gpus: 1, gpu_type: H100, labels: {{rack: r1}}}}]
topology: [rack]
budgets: {{vision: {{share: 1}}, "{ODD_PROJECT}": {{share: 1}}}}
"""
# What is typed before Tab, and the words that the shell then passes on.
IN_EVERY_SHELL = {
    "rota resu": ["resubmit"],
    "rota run --project r": ["run", "--project", ODD_PROJECT],
    "rota queue --node=alpha,b": ["queue", "--node=alpha,beta"],
    "rota release ": ["release", "2"],
    "rota up --config my": ["up", "--config", "my cluster.yaml"],
}
IN_BASH = {
    "rota run --project 'r": ["run", "--project", ODD_PROJECT],
    'rota run --project "r': ["run", "--project", ODD_PROJECT],
    "rota simulate --out=my": ["simulate", "--out=my"],  # a file is no folder
    "rota run -- mktem": ["run", "--", "mktemp"],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Live(tmp_path_factory.mktemp("completion")) as live:
        live.up(CLUSTER)
        live.client.cancel(live.submit("true", hold=True))
        live.submit("true", hold=True, name="a:b `touch pwned` $(touch pwned)")
        live.write("my cluster.yaml")
        yield live


@pytest.fixture
def offered(site, monkeypatch):
    monkeypatch.setenv("ROTA_HOME", str(site.home.path))
    monkeypatch.setattr(values, "_PATIENCE_SECONDS", 60)

    def offered(line):
        *before, typed = line.split(" ")
        offer = offer_for(before, typed)
        return list(offer.words) if offer.kind == "words" else offer.kind

    return offered


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_works_in_a_real_shell_once_it_is_installed(site, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish reads every manual page
    env = {name: value for name, value in site.env.items() if not name.startswith(("XDG_", "ZDOTDIR"))}
    env |= {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    subprocess.run([shell, "-c", "rota --install-completion; true"], env=env, check=True, capture_output=True)
    with Screen(SimpleNamespace(program=[shell], folder=site.folder, env=env)) as screen:
        for number, (typed, words) in enumerate((IN_EVERY_SHELL | (IN_BASH if shell == "bash" else {})).items()):
            screen.type(f"{typed}\t\x01printf '%s\\n' >{tmp_path}/{number} \x05; printf 'done%s\\n' {number}\r")
            screen.expect(f"done{number}")
            assert (tmp_path / str(number)).read_text().splitlines() == ["rota", *words]
    assert not (site.folder / "pwned").exists()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("bud", ["budget"]),
        ("--ver", ["--version"]),
        ("node maintenance p", ["plan"]),
        ("node --sum", ["--summary"]),  # of `node show`, which may be left unsaid
        ("node al", ["alpha"]),
        ("node drain alpha --reason beta b", ["beta"]),
        ("up --log-format ", ["text", "json"]),
        ("queue --all --state queued,h", ["queued,held"]),
        ("run --pack ra", ["rack"]),
        ("run --gpu-type=", ["--gpu-type=H100"]),
        ("run --gpus ", []),
        ("run --gpus 2 ", "files"),
        ("run -- python --gp", "files"),
        ("simulate ", "folders"),
        ("show ", ["2", "1"]),
        ("show 1 ", []),
        ("cancel ", ["2"]),
        ("budget set v", ["vision"]),
        ("user add ", []),
        ("nonsense --js", []),
    ],
)
def test_what_is_offered(offered, line, expected):
    assert offered(line) == expected


def test_every_source_belongs_to_a_real_parameter_and_answers(offered):
    def keys(command, path):
        for parameter in command.params:
            yield from (" ".join([*path[:depth], values.key_of(parameter)]) for depth in range(len(path) + 1))
        for name, subcommand in getattr(command, "commands", {}).items():
            yield from keys(subcommand, [*path, name])

    assert not set(values.SOURCES) - set(keys(typer.main.get_command(app_for("")), []))
    empty = {key for key, source in values.SOURCES.items() if callable(source) and not source("")}
    nothing_here = ("exec", "attach", "forward", "requeue", "secret", "--secret", "token", "budget", "node maintenance")
    assert {key for key in empty if not key.startswith(nothing_here)} == set()


def _tab(live, line, **variables):
    return live(_ROTA_SHELL="fish", _ROTA_LINE=line, **variables)


def test_with_no_server_nothing_is_offered_started_or_said(live):
    answer = _tab(live, "rota run --project ")
    assert (answer.stdout, answer.stderr) == ("words\n", "")
    assert not live.home.path.exists()


def test_a_server_that_never_answers_is_given_up_on(offered, monkeypatch):
    monkeypatch.setattr(values, "_PATIENCE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("ROTA_URL", f"http://127.0.0.1:{mute.getsockname()[1]}")
        monkeypatch.setenv("ROTA_TOKEN", "token")
        began = time.monotonic()
        assert offered("show ") == []
        assert time.monotonic() - began < 20  # a request by itself waits for 30 s


def test_completing_a_commands_name_loads_no_command(live):
    answer = _tab(live, "rota si", PYTHONPROFILEIMPORTTIME="1")
    assert [line.split("\t")[0] for line in answer.stdout.splitlines()] == ["words", "simulate", "size"]
    assert not [name for name in ("httpx", "pydantic", "rota._cli.common") if name in answer.stderr]


def test_installing_twice_adds_one_line_and_keeps_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "my home")})
    shell, own = Shell.find("bash"), b"alias caf\xe9=true"
    shell.startup_file.parent.mkdir()
    shell.startup_file.write_bytes(own)
    assert not shell.is_installed()
    shell.install()
    shell.install()
    assert shell.is_installed()
    first, _added = shell.startup_file.read_bytes().splitlines()
    assert first == own
    with pytest.raises(InputError, match="bash, zsh, fish"):
        Shell.find("tcsh")
