"""The generated reference pages, and the links between pages."""

import re

import pytest

from tests.support import reference
from tests.support.deployment import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", reference.RENDERERS)
def test_the_generated_reference_is_current(name):
    expected = reference.RENDERERS[name]()
    assert (reference.DIRECTORY / name).read_text() == expected, "Run: python -m tests.support.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_the_readme_links_to_every_page(page):
    assert f"({page.relative_to(CHECKOUT)})" in PAGES[0].read_text()
