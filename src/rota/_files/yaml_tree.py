"""From YAML text or plain data to a tree of text that remembers its lines. See yaml_reader for its use.

The tree is built from PyYAML's events, not by its composer, so that the limits apply while it grows: the C
composer recurses, and with some versions of libyaml a deeply nested file crashes the process.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from rota._errors import InputError, quote

DEEPEST_NESTING = 64
MOST_VALUES = 2_000_000  # with every alias expanded

_TOO_DEEP = f"nesting is deeper than the limit of {DEEPEST_NESTING} levels."
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NO_BREAK_SPACE = "\u00a0"
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "null", "seq", "map")
}


@dataclass(frozen=True, slots=True)
class Node:
    content: "str | list[Node] | dict[str, Node]"
    source: str  # a file's name, or whatever else the value came from
    line: int | None = None  # in a mapping, the line of the key
    null: bool = False  # left empty, or written as null or ~

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else self.source


def tree_from_text(text: str, source: str) -> Node:
    try:
        return _Composer(yaml.parse(text, _LOADER), source).compose()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except (yaml.reader.ReaderError, UnicodeEncodeError) as error:
        character = text[error.start] if isinstance(error, UnicodeEncodeError) else chr(error.character)
        line = text.count("\n", 0, max(text.find(character), 0)) + 1
        raise InputError(f"{source}, line {line}: YAML does not allow the character {character!r}.") from None


def tree_from_data(data: object, source: str, depth: int = 0) -> Node:
    if depth > DEEPEST_NESTING:
        raise InputError(f"{source}: {_TOO_DEEP}")
    if isinstance(data, Mapping):
        return Node({str(key): tree_from_data(item, source, depth + 1) for key, item in data.items()}, source)
    if isinstance(data, list | tuple):
        return Node([tree_from_data(item, source, depth + 1) for item in data], source)
    return Node("", source, null=True) if data is None else Node(str(data), source)


class _Composer:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events = events
        self._source = source
        self._values = 0
        self._anchors: dict[str, tuple[Node, int]] = {}  # each with the number of values it holds

    def compose(self) -> Node:
        root = Node("", self._source, null=True)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and not (document := self._node(event, 0)).null:
                if not root.null:
                    raise self._error(event, "a second document starts here. Remove the '---' above it.")
                root = document
        return root

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > DEEPEST_NESTING:
            raise self._error(event, _TOO_DEEP)
        if event.tag not in _PLAIN_TAGS:
            raise self._error(event, f"the tag {quote(event.tag)} is not supported. Put text in quotes.")
        values_before = self._values
        self._count(event, 1)
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, self._source, line, null=event.implicit[0] and event.value in _NULLS)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node([self._node(child, depth + 1) for child in self._children()], self._source, line)
        else:
            node = Node(self._mapping(depth + 1), self._source, line)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before
        return node

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: Any) -> Node:
        if event.anchor not in self._anchors:
            cause = f"*{event.anchor} refers to no complete &{event.anchor} above it."
            raise self._error(event, f"{cause} If it is text, put it in quotes.")
        node, values = self._anchors[event.anchor]
        self._count(event, values)
        return node

    def _mapping(self, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for event in self._children():
            key, value = self._node(event, depth).content, self._node(next(self._events), depth)
            if not isinstance(key, str):
                raise self._error(event, "a key must be text. Put text that starts with { or [ in quotes.")
            if key.startswith(_NO_BREAK_SPACE):
                raise self._error(event, "it is indented with no-break spaces. Use ordinary ones.")
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and event.implicit[0]:
                for base in value.content if isinstance(value.content, list) else [value]:
                    if not isinstance(base.content, dict):
                        raise self._error(event, "'<<' merges only keys with values, as in '<<: *defaults'.")
                    merged = base.content | merged  # the first to give a key wins
            elif key in own:
                raise self._error(event, f"the key {quote(key)} is already on line {own[key].line}.")
            else:
                line = event.start_mark.line + 1
                own[key] = value if value.line == line else replace(value, line=line)
        return merged | own

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise self._error(event, f"with aliases expanded, there are more than {MOST_VALUES:,} values.")

    def _error(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self._source}, line {event.start_mark.line + 1}: {cause}")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> InputError:
    lines = text.rstrip("\n").split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    written, problem = lines[index], error.problem or "it cannot be read"
    indentation = written[: len(written) - len(written.lstrip())]
    if "nesting" in problem:  # newer versions of libyaml see it first
        cause = _TOO_DEEP
    elif "\t" in indentation:
        cause = "it is indented with a tab. YAML allows only spaces."
    elif _NO_BREAK_SPACE in written:
        cause = f"{quote(written)} has a no-break space. Use an ordinary one."
    elif index and _NO_BREAK_SPACE in lines[index - 1]:  # it makes a line run on into the next
        index -= 1
        cause = f"{quote(lines[index])} has a no-break space. Use an ordinary one."
    else:
        began = error.context_mark.line if error.context_mark else index
        context = f" ({error.context} from line {began + 1})" if began < index else ""
        cause = f"{quote(written.strip())} is not valid YAML: {problem}{context}. {_hint(problem)}"
    return InputError(f"{source}, line {index + 1}: {cause}")


def _hint(problem: str) -> str:
    if "','" in problem:
        return "Close every { and [, and inside them put text with brackets in quotes, like 'gpu-[1-4]'."
    if "escape" in problem or "hex" in problem:
        return "Put text with backslashes in single quotes."
    return "Check the indentation, the quotes, and the space after each colon."
