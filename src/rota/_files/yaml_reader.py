"""The one YAML reader. Every scalar stays text until a field asks for a type, so 007 and no are names.

    job = read_yaml(path).only("name", "gpus", "min_runtime", "command", "env")
    name = job["name"].required(parse_name)
    gpus = job["gpus"].optional(parse_count, 0)
    min_runtime = job["min_runtime"].optional(parse_duration, None)
    command = [word.required(str) for word in job["command"].sequence()]
    env = {key: value.optional(str, "") for key, value in job["env"].mapping().items()}
    if not command:
        raise job["command"].error("there is nothing to run.")

Indexing never fails for a missing key: it gives an absent value, which is an empty list, an empty mapping
or the default, as asked. Parsers are in rota._files.values. Whatever goes wrong is an InputError that
names the file, the line, the key and the cause. Put `@all_problems()` on a file's reader to get several at once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from rota._errors import InputError, quote, suggest
from rota._files.text_file import CODE_FENCE, read_chunks
from rota._files.values import Parser, parse_integer
from rota._files.yaml_problems import WrongAsWrittenError, all_problems, defer
from rota._files.yaml_tree import Node, tree_from_data, tree_from_text

T = TypeVar("T")
Default = TypeVar("Default")

LARGEST_FILE = 16 << 20


@dataclass(frozen=True, slots=True)
class YamlValue:
    """A value, or the lack of one, at some key of a document."""

    node: Node
    path: str = ""  # such as nodes[0].gpus

    @property
    def absent(self) -> bool:
        """The key is missing, left empty, or null."""
        return self.node.null

    @property
    def is_sequence(self) -> bool:
        return isinstance(self.node.content, list)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node.content, dict)

    def required(self, parse: Parser[T]) -> T:
        """A single value. As one is needed here, the word null is taken as text."""
        text = self.node.content
        if not isinstance(text, str):
            raise self._wrong_type("a single value")
        if self.absent and not text:
            raise self.error("a value is needed.")
        try:
            return parse(text)
        except InputError as error:
            raise self._wrong(str(error)) from None

    def optional(self, parse: Parser[T], default: Default) -> T | Default:
        try:
            return default if self.absent else self.required(parse)
        except InputError as error:
            defer(error)
            return default

    def sequence(self) -> list["YamlValue"]:
        """The items of a list. One value alone is a list of one."""
        if self.absent:
            return []
        if not isinstance(self.node.content, list):
            return [self]
        return [YamlValue(item, f"{self.path}[{index}]") for index, item in enumerate(self.node.content)]

    def mapping(self) -> dict[str, "YamlValue"]:
        """The values by key, where the keys are the user's to choose."""
        return {key: self[key] for key in self._entries()}

    def only(self, *known: str) -> Self:
        """This mapping, once it is seen to have no key but the known ones."""
        if unknown := [(key, node) for key, node in self._entries().items() if key not in known]:
            with all_problems():
                for key, node in unknown:
                    defer(YamlValue(node, self.path)._wrong(f"unknown key {quote(key)}. {suggest(key, known)}"))
        return self

    def check_version(self, latest: int) -> None:
        """To be called first, since a later version may have other keys."""
        value = self["version"]
        if not value.absent and (version := value.required(partial(parse_integer, least=1))) > latest:
            raise value.error(f"this file has version {version}, but this Rota reads {latest}. Upgrade Rota.")

    def __getitem__(self, key: str) -> "YamlValue":
        node = self._entries().get(key) or Node("", self.node.source, self.node.line, null=True)
        return YamlValue(node, f"{self.path}.{key}" if self.path else key)

    def parse(self, text: str, parse: Parser[T]) -> T:
        """Parse text that belongs to this value, such as its key, and blame this place if it is wrong."""
        try:
            return parse(text)
        except InputError as error:
            raise self.error(str(error)) from None

    def error(self, cause: str) -> InputError:
        """An error at this value's place, for the caller to raise."""
        return InputError(": ".join(filter(None, (self.node.place, self.path, cause))))

    def replaced(self, keys: Sequence[str], node: Node) -> "YamlValue":
        """A copy with `node` under the given keys. Aliases of the old value keep it."""
        if not keys:
            return YamlValue(node, self.path)
        entries = self._entries() | {keys[0]: self[keys[0]].replaced(keys[1:], node).node}
        return YamlValue(replace(self.node, content=entries, null=False), self.path)

    def _entries(self) -> dict[str, Node]:
        if self.absent:
            return {}
        if not isinstance(self.node.content, dict):
            raise self._wrong_type("keys with values ('key: value')")
        return self.node.content

    def _wrong(self, cause: str) -> InputError:
        error = WrongAsWrittenError(str(self.error(cause)))
        error.line = self.node.line or 0
        return error

    def _wrong_type(self, expected: str) -> InputError:
        content = self.node.content
        if isinstance(content, str):
            return self._wrong(f"expected {expected}, but found {quote(content)}.")
        return self._wrong(f"expected {expected}, but found {'a list' if self.is_sequence else 'keys'}.")


def read_yaml(path: str | Path) -> YamlValue:
    return parse_yaml("".join(read_chunks(Path(path), LARGEST_FILE)), str(path))


def parse_yaml(text: str, source: str) -> YamlValue:
    """Like read_yaml, for text that is already at hand. Errors name it as `source`."""
    if text.lstrip().startswith(CODE_FENCE):
        text = re.sub(f"(?m)^{CODE_FENCE}.*", "", text)
    return YamlValue(tree_from_text(text, source))


def from_data(data: object, source: str) -> YamlValue:
    """Plain dicts, lists and scalars, to be picked and checked like a file's."""
    return YamlValue(tree_from_data(data, source))
