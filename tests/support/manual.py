"""The README, the docs and the examples' READMEs, as Markdown.

A comment just above a block of `sh` says whether the tests run it. In the README and the guides every such block runs,
unless it has `<!-- not run: REASON -->`. On other pages only those run that have `<!-- run -->`. Before them, any block
of YAML or Python whose first line is a comment with a file's name is saved under that name.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
GUIDES = ("README.md", "docs/researchers.md", "docs/managers.md", "docs/operators.md")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    comment: str

    @property
    def file_name(self) -> str | None:
        named = re.match(r"# (\w+\.(?:yaml|py))\n", self.text)
        return named[1] if named else None


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path.relative_to(ROOT))

    @cached_property
    def _tokens(self):
        return MarkdownIt("commonmark").enable("table").parse(self.path.read_text())

    @cached_property
    def blocks(self) -> list[Block]:
        return [
            Block(token.info, token.content, token.map[0] + 1, _comment(before))
            for before, token in zip(self._tokens, self._tokens[1:], strict=False)
            if token.type == "fence"
        ]

    @cached_property
    def blocks_to_run(self) -> list[Block]:
        shell = [block for block in self.blocks if block.language == "sh"]
        if self.name in GUIDES:
            return [block for block in shell if not re.fullmatch(r"not run: .+", block.comment)]
        return [block for block in shell if block.comment == "run"]

    @property
    def spans(self) -> list[str]:
        """What is in backticks."""
        return [part.content for part in self._inline() if part.type == "code_inline"]

    @property
    def links(self) -> list[str]:
        return [target for part in self._inline() if (target := part.attrGet("href") or part.attrGet("src"))]

    @cached_property
    def anchors(self) -> list[str]:
        """As GitHub makes them."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        titles = [title.content for opening, title in pairs if opening.type == "heading_open"]
        return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]

    def _inline(self):
        return [part for token in self._tokens for part in token.children or ()]


def _comment(token) -> str:
    found = token.type == "html_block" and re.fullmatch(r"<!-- (.*) -->\n", token.content)
    return found[1] if found else ""


PAGES = [
    Page(path) for pattern in ("README.md", "docs/**/*.md", "examples/**/*.md") for path in sorted(ROOT.glob(pattern))
]


def page_name(page: Page) -> str:
    return page.name
