"""The Markdown that the studies' pages share."""

from collections.abc import Iterable

from harness.report.markdown import escape


def bullet_list(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escape(sentence)}" for sentence in sentences)


def join_paragraphs(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"
