import pytest

from tests.support.browser import Visitor, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visitor(browser, site):
    """Not yet signed in. Each file has its own `site`: a `Live` whose server is up."""
    with Visitor(browser, site.home.address().url) as visitor:
        yield visitor
