"""Templates hold the sentences, and the values that go into them stay text."""

import jinja2
import pytest

from harness.report.document.templating import Prose

PROSE = Prose("methods.jinja")


@pytest.mark.parametrize("name", ["{{ 7 * 7 }}", "{% if x %}", "{# gone #}", "<b>a & b</b>", "two  spaces"])
def test_a_value_is_neither_rendered_nor_escaped(name):
    assert PROSE.text("failures", failed_entries=[name]) == f"These entries failed, and have no result: {name}."


def test_a_value_cannot_end_a_paragraph():
    assert PROSE.paragraphs("failures", failed_entries=["a\n\nb"]) == ["These entries failed, and have no result: a b."]


def test_a_passage_whose_condition_fails_has_no_paragraph():
    assert PROSE.paragraphs("failures", failed_entries=[]) == []


def test_a_lacking_value_is_an_error():
    with pytest.raises(jinja2.UndefinedError):
        PROSE.text("failures")
