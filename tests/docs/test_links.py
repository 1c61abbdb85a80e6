import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.manual import PAGES, ROOT, page_name

BY_PATH = {page.path: page for page in PAGES}


def exists(path, anchor) -> bool:
    return path.exists() and (not anchor or anchor in BY_PATH[path].anchors)


def targets(page):
    for link in map(urlsplit, page.links):
        if not link.scheme:
            yield (page.path.parent / unquote(link.path)).resolve() if link.path else page.path, link.fragment


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files_and_headings_that_exist(page):
    assert [f"{path}#{anchor}" for path, anchor in targets(page) if not exists(path, anchor)] == []
    assert sorted(page.anchors) == sorted(set(page.anchors)), "two headings have one anchor"


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_files_of_the_repository_that_a_page_names_exist(page):
    text = "\n".join([*page.spans, *(block.text for block in page.blocks)])
    named = re.findall(r"(?<![\w/.-])(?:benchmarks|deploy|examples|src|tests)/[\w/.*-]*\w", text)
    assert [name for name in named if not any(ROOT.glob(name))] == []


@pytest.mark.parametrize(("index", "folder"), [("README.md", "docs"), ("docs/reference/README.md", "docs/reference")])
def test_every_page_is_in_its_index(index, folder):
    listed = {path for path, _ in targets(BY_PATH[ROOT / index])}
    assert set((ROOT / folder).glob("*.md")) - {ROOT / index} - listed == set()


def test_the_pages_that_the_source_names_exist():
    suffixes = {".py", ".yaml", ".yml", ".service", ".js"}
    folders = ("src", "benchmarks", "deploy", "examples")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]
    named = [
        (file.name, path, anchor)
        for file in [*files, ROOT / "Makefile", ROOT / "pyproject.toml"]
        for path, anchor in re.findall(r"\b(docs/(?:reference/)?[\w-]+\.md)(?:#([\w-]+))?", file.read_text())
    ]
    assert named
    assert [(file, path) for file, path, anchor in named if not exists(ROOT / path, anchor)] == []
