import codecs
import gzip

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._files import yaml_tree
from rota._files.values import parse_count, parse_flag, parse_name, parse_number
from rota._files.yaml_reader import from_data, parse_yaml, read_yaml

seeded = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.fixture(params=["with libyaml", "in pure Python"])
def either_parser(request, monkeypatch):
    if request.param == "in pure Python":
        monkeypatch.setattr(yaml_tree, "_LOADER", yaml.BaseLoader)


def parse(text):
    return parse_yaml(text, "f.yaml")


def refusal(action):
    with pytest.raises(InputError) as caught:
        action()
    return str(caught.value)


def plain(value):
    if value.is_mapping:
        return {key: plain(item) for key, item in value.mapping().items()}
    return [plain(item) for item in value.sequence()] if value.is_sequence else value.required(str)


@pytest.mark.parametrize("name", ["007", "1e5", "no", "0x1F", "12:30", "2026-03-04", "1.10", "null"])
def test_a_scalar_stays_text_as_a_key_and_as_a_value(name):
    assert plain(parse(f"{name}: {name}")) == {name: name}


def test_a_field_gives_a_scalar_its_type():
    document = parse("count: 010\nflag: No\nnumber: 1e3\nlarge: 10_000")
    assert document["count"].required(parse_count) == 10
    assert document["flag"].required(parse_flag) is False
    assert document["number"].required(parse_number) == 1000
    assert document["large"].required(parse_count) == 10_000


@pytest.mark.parametrize("text", ["", "# nothing", "a:", "a: ~", "a: null"])
def test_an_absent_value_is_the_default_or_empty(text):
    value = parse(text)["a"]
    assert (value.optional(parse_count, 3), value.sequence(), value.mapping()) == (3, [], {})


def test_quoted_text_is_never_absent():
    assert plain(parse("a: ''\nb: 'null'")) == {"a": "", "b": "null"}
    assert not parse("b: 'null'")["b"].absent


def test_one_value_serves_as_a_list_of_one():
    assert [item.required(str) for item in parse("a: rack")["a"].sequence()] == ["rack"]


def test_an_error_names_the_file_line_key_and_cause():
    pool = parse("nodes:\n  - gpus: 8\n  - name: x\n    gpus: many")["nodes"].sequence()[1]
    assert refusal(lambda: pool["gpus"].required(parse_count)) == (
        "f.yaml, line 4: nodes[1].gpus: 'many' is not a number."
    )
    assert refusal(lambda: pool["cpus"].required(parse_count)) == ("f.yaml, line 3: nodes[1].cpus: a value is needed.")


def test_every_unknown_key_is_listed_with_the_nearest_valid_one():
    assert refusal(lambda: parse("gpu: 1\nnmae:\n  x: y").only("gpus", "name")).splitlines() == [
        "f.yaml, line 1: unknown key 'gpu'. Did you mean 'gpus'?",
        "f.yaml, line 2: unknown key 'nmae'. Did you mean 'name'?",
    ]


def test_a_value_of_the_wrong_shape_is_refused():
    document = parse("a: [1]\nb: text")
    assert "a: expected a single value, but found a list" in refusal(lambda: document["a"].required(str))
    assert "line 2: b: expected keys with values" in refusal(document["b"].mapping)


def test_own_keys_beat_merged_ones_and_the_first_merge_beats_later_ones(either_parser):
    document = parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert plain(document["c"]) == {"x": "3", "y": "1", "z": "2"}


def test_replacing_a_value_leaves_its_aliases_alone():
    document = parse("a: &a {x: 1}\nb: *a").replaced(["a", "x"], yaml_tree.Node("2", "--set"))
    assert plain(document) == {"a": {"x": "2"}, "b": {"x": "1"}}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' is already on line 1"),
        ("a:\n\tb: 1", "line 2: it is indented with a tab"),
        ("a:\n\u00a0\u00a0b: 1", "line 2: it is indented with no-break spaces"),
        ("a:\u00a01\nb: 2", r"line 1: 'a:\xa01' has a no-break space"),
        ("a: 1\n b: 2", "line 2: 'b: 2' is not valid YAML"),
        ("a: {names: gpu-[1-4]}", "put text with brackets in quotes"),
        ('a: "C:\\queue"', "backslashes in single quotes"),
        ("a: 1\n---\nb: 2", "line 3: a second document"),
        ("a: !include other.yaml", "the tag '!include' is not supported"),
        ("a: *b", "*b refers to no complete &b"),
        ("a: &a [*a]", "*a refers to no complete &a"),
        ("a: {<<: 1}", "'<<' merges only keys"),
        ("a: {{ template }}", "a key must be text"),
        pytest.param("a: 1\nb: \udcff", r"line 2: YAML does not allow the character '\udcff'", id="surrogate"),
        ("é: 1\nb: \x07", r"line 2: YAML does not allow the character '\x07'"),
        pytest.param("[" * 100_000, "nesting is deeper than the limit of 64", id="deep"),
        pytest.param(LAUGHS, "with aliases expanded, there are more than 2,000,000", id="laughs"),
    ],
)
def test_broken_yaml_is_refused_with_the_cause(either_parser, text, expected):
    assert expected in refusal(lambda: parse(text))


SAVED = "name: café\r\ngpus: 8\r\n"


@pytest.mark.parametrize(
    "data",
    [
        *(SAVED.encode(code) for code in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        codecs.BOM_UTF16_BE + SAVED.encode("utf-16-be"),
        SAVED.encode("utf-32"),
        SAVED.replace("\n", "").encode(),
        SAVED.replace("é", "e\u0301").encode(),
        f"{SAVED}---\n".encode(),
        gzip.compress(SAVED.encode(), mtime=0),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "f.yaml").write_bytes(data)
    document = read_yaml(tmp_path / "f.yaml")
    assert (document["name"].required(parse_name), document["gpus"].node.line) == ("café", 2)


def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path):
    (tmp_path / "large.yaml").write_text(("#" * 1023 + "\n") * 17_000)
    assert "larger than the limit of 16M" in refusal(lambda: read_yaml(tmp_path / "large.yaml"))
    assert "none.yaml does not exist" in refusal(lambda: read_yaml(tmp_path / "none.yaml"))
    assert "is a folder" in refusal(lambda: read_yaml(tmp_path))


words = st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), max_size=8)


@seeded
@given(st.recursive(words, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=10))
def test_what_pyyaml_writes_reads_back_as_it_was(data):
    assert plain(parse(yaml.safe_dump(data))) == plain(from_data(data, "data")) == data


@seeded
@given(st.lists(st.sampled_from([*"ab:-[]{},&*!|>'\"#?%\t\n\\ ", "<<: ", ": ", "---", "\u2028"])).map("".join))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        parse(text)
    except InputError as error:
        assert str(error).startswith("f.yaml, line ")
