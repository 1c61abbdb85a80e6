"""Commands, YAML and Python in the docs are given to Rota's own parsers, and nothing is run."""

import ast
import inspect
import pkgutil
import re
import shlex

import pytest
import typer
import yaml

import rota
from rota._budgets.document import read_document
from rota._cli.commands import app_for
from rota._ensemble.commands.plan_file import read_plan
from rota._files.cluster_file import read_cluster
from rota._files.job_file import read_job_file
from rota._sizing.catalogue_file import read_catalogue
from rota._workloads.description import read_description
from tests.support.manual import PAGES, ROOT, page_name

# `rota` where a shell takes a command: first, after a prompt, a variable or an operator, or as another command's own.
COMMAND = re.compile(r"(?:^\s*(?:\$ )?(?:[A-Z_]+=\S+ )*|\$\(|(?:\||&&|--) +)(?=(rota [-\w].*))", re.MULTILINE)
PLACEHOLDER = re.compile(r"\b[A-Z]+\b|\.\.\.|[\[\]]")


@pytest.fixture(scope="module")
def refusal():
    """Gives what the command line says against a line of shell, with each command's body taken out."""

    def exit_if_given(_context, _parameter, value):
        if value:
            raise typer.Exit

    def disarm(command):
        command.callback = None
        for parameter in command.params:
            if parameter.is_eager or "completion" in parameter.name:  # these act and exit while being parsed
                parameter.callback = exit_if_given
        for inner in getattr(command, "commands", {}).values():
            disarm(inner)
        return command

    command = disarm(typer.main.get_command(app_for("")))

    def refusal(line):
        try:
            command.main(words_of(line), prog_name="rota", standalone_mode=False)
        except typer.TyperException as error:
            return error.format_message()
        except rota.InputError as error:
            return str(error)
        return ""

    return refusal


def words_of(line):
    """The arguments of the line's first command. A shell variable stands for a job's id."""
    words = []
    lexer = shlex.shlex(re.sub(r'\)(:\$PATH")?\s*(#.*)?$', "", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for word in lexer:
        if word in ("|", "&&", "&", ";", ">", ">>", ")"):
            break
        words.append("1" if re.fullmatch(r"\$\w+", word) else word)
    return words[1:]


def commands_in(text):
    return COMMAND.findall(text.replace("\\\n", " "))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("rota run --gpu 1 -- true", "No such option"),
        ("rota budget sett a 1", "No such command"),
        ("rota node maintenance plan n1", "Missing"),
        ("id=$(rota run --gpus many -- true)", "many"),
        ("$ rota down && rota backup", "Missing"),
    ],
)
def test_a_wrong_command_would_be_noticed(refusal, line, complaint):
    assert complaint in " ".join(map(refusal, commands_in(line)))


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_commands_in_blocks_are_whole_and_right(page, refusal):
    blocks = [block for block in page.blocks if block.language in ("sh", "console", "")]
    assert {line: why for block in blocks for line in commands_in(block.text) if (why := refusal(line))} == {}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_commands_in_sentences_are_right_as_far_as_they_go(page, refusal):
    wrong = {}
    for span in page.spans:
        for line in commands_in(span):
            why = refusal(re.sub(r"[\[\]]|\.\.\.| \| .*", "", line))
            if PLACEHOLDER.search(line):
                excused = not re.match(r"No such (option|command '[a-z])", why)
            else:
                excused = re.match(r"$|Missing|Option \S+ requires", why)
            if not excused:
                wrong[line] = why
    assert wrong == {}


def test_commands_in_the_examples_comments_are_right(refusal):
    files = [path for path in (ROOT / "examples").rglob("*") if path.suffix in (".py", ".yaml", ".txt")]
    lines = [line for path in files for line in re.findall(r"^(?:#|#.*:|) *(rota [a-z].*)", path.read_text(), re.M)]
    assert lines
    assert {line: why for line in lines if (why := refusal(line))} == {}


# The first of these keys that a block has tells its kind. With none of them it is all or part of a cluster file.
READERS = {
    "groups": lambda path: read_plan(path, {}, {}),
    "workload": read_description,
    "revision": lambda path: read_document(path.read_text(), path.name),
    "cards": lambda path: read_catalogue([path]),
    "command": read_job_file,
    "roles": read_job_file,
}


def blocks_of(language):
    return [
        pytest.param(block, id=f"{page.name}:{block.line}")
        for page in PAGES
        for block in page.blocks
        if block.language == language
    ]


@pytest.mark.parametrize("block", blocks_of("yaml"))
def test_yaml_is_accepted_by_the_reader_of_its_kind(block, tmp_path):
    (tmp_path / "materials.csv").write_text("name\nquartz\n")
    path = tmp_path / "block.yaml"
    path.write_text(block.text)
    keys = yaml.safe_load(block.text)
    reader = next((READERS[key] for key in READERS if key in keys), None)
    assert reader(path) if reader else read_cluster(path, nodes_optional=True)


@pytest.mark.parametrize("block", blocks_of("python"))
def test_python_calls_what_rota_has_with_arguments_that_it_takes(block):
    nodes = list(ast.walk(ast.parse(block.text)))
    names = {"rota": "rota", "client": "rota.Client"}
    if "submitit" not in block.text:
        names["executor"] = "rota.ensemble.Executor"
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rota"):
            names |= {alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for name in names.values():
        pkgutil.resolve_name(name)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        first, dot, rest = ast.unparse(call.func).partition(".")
        if first in names and "(" not in rest:
            instance = [None] if first in ("client", "executor") else []
            signature = inspect.signature(pkgutil.resolve_name(names[first] + dot + rest))
            signature.bind(*instance, *call.args, **{keyword.arg: None for keyword in call.keywords})


def test_the_python_names_in_sentences_exist():
    names = {found[0] for page in PAGES for span in page.spans if (found := re.match(r"rota(\.\w+)+", span))}
    for name in names - {"rota.db"}:
        pkgutil.resolve_name(name)
    assert "rota.job.finished" in names
