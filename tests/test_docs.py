"""The manual's links lead somewhere, and the files that it names exist."""

import re

import pytest

from harness.files import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("zoo/*/README.md"))]
CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_pages_that_messages_name_exist():
    sources = [*ROOT.glob("harness/**/*.py"), *ROOT.glob("zoo/**/*.py"), *ROOT.glob("scripts/*.py")]
    named = {page for source in sources for page in re.findall(r"docs/[\w-]+\.md", source.read_text(encoding="utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).is_file()] == []


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"`((?:\w+/)+(?:\w+\.\w+)?)`", prose(ROOT / "docs/architecture.md"))
    assert len(named) > 40
    folders = (ROOT, ROOT / "harness")
    assert [path for path in named if not any((folder / path).exists() for folder in folders)] == []
