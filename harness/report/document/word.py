"""Writing a Word document: headings, text, real tables and figures."""

from collections.abc import Sequence
from io import BytesIO

import docx
from docx.enum.text import WD_COLOR_INDEX
from docx.oxml import OxmlElement
from docx.shared import Inches, Length, Mm, Pt
from docx.table import _Row
from docx.text.paragraph import Paragraph

from harness.report.document.blocks import Chart, TableBlock
from harness.report.document.charts import NOT_IN_XML

PAGE_WIDTH_MM = 210
PAGE_HEIGHT_MM = 297
MARGIN_MM = 20
MM_PER_INCH = 25.4
TEXT_WIDTH_INCHES = (PAGE_WIDTH_MM - 2 * MARGIN_MM) / MM_PER_INCH
TALLEST_FIGURE_INCHES = 8.3
LONGEST_TITLE_PROPERTY = 255
"""python-docx refuses a longer title among a file's properties."""
ROWS_KEPT_WITH_NEXT = 12
"""This many rows at the top of a table are each kept on the same page as the next row."""


class WordDocument:
    """An A4 document, which is written from top to bottom."""

    def __init__(self, title: str, page_header: str) -> None:
        self._document = docx.Document()
        properties = self._document.core_properties
        properties.author = ""
        properties.comments = ""
        properties.title = _xml_safe(title)[:LONGEST_TITLE_PROPERTY]
        page = self._document.sections[0]
        page.page_width = Mm(PAGE_WIDTH_MM)
        page.page_height = Mm(PAGE_HEIGHT_MM)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(MARGIN_MM)
        self._document.styles["Normal"].font.name = "Times New Roman"
        header_run = page.header.paragraphs[0].add_run(_xml_safe(page_header))
        header_run.font.size = Pt(8)
        self.add_heading(title, level=0)

    def add_heading(self, text: str, level: int = 2) -> None:
        self._document.add_heading(_xml_safe(text), level)

    def add_paragraph(self, text: str) -> None:
        self._document.add_paragraph(_xml_safe(text))

    def add_author_note(self, request: str) -> None:
        """Adds a yellow note that asks the author for something that only they know."""
        note = self._document.add_paragraph().add_run(_xml_safe(f"[AUTHOR: {request}]"))
        note.font.highlight_color = WD_COLOR_INDEX.YELLOW

    def add_table(self, label: str, table: TableBlock) -> None:
        """Adds a table under its caption, which begins with a `label` such as "Table 2"."""
        caption = self._add_caption(label, table.caption)
        caption.paragraph_format.keep_with_next = True
        text_rows = [list(table.header), *table.cells()]
        word_table = self._document.add_table(len(text_rows), len(table.header), "Table Grid")
        word_table.autofit = False
        for column, width in zip(word_table.columns, _column_widths(text_rows), strict=True):
            column.width = width
        widths = [column.width for column in word_table.columns]  # as Word has rounded them
        rows_kept_with_next = min(len(text_rows) - 1, ROWS_KEPT_WITH_NEXT)
        for index, (row, texts) in enumerate(zip(word_table.rows, text_rows, strict=True)):
            _fill_row(row, texts, widths, is_header=index == 0, keep_with_next=index < rows_kept_with_next)
        self._document.add_paragraph()

    def add_figure(self, label: str, chart: Chart, png: bytes) -> None:
        """Adds a chart, shrunk to fit the page, above its caption, which begins with a `label` such as "Figure 2"."""
        width, height = chart.figure.get_size_inches()
        scale = min(1, TEXT_WIDTH_INCHES / width, TALLEST_FIGURE_INCHES / height)
        self._document.add_picture(BytesIO(png), Inches(width * scale))
        self._document.paragraphs[-1].paragraph_format.keep_with_next = True
        self._add_caption(label, chart.caption)

    def to_bytes(self) -> bytes:
        file = BytesIO()
        self._document.save(file)
        return file.getvalue()

    def _add_caption(self, label: str, text: str) -> Paragraph:
        paragraph = self._document.add_paragraph()
        paragraph.paragraph_format.keep_together = True
        _add_text(paragraph, f"{label}. ", Pt(9), bold=True)
        _add_text(paragraph, text, Pt(9), bold=False)
        return paragraph


def _column_widths(text_rows: Sequence[Sequence[str]]) -> list[Length]:
    """Shares the page's width among the columns of a table, whose first row is its header."""
    letters_by_column = [_letters_needed(texts) for texts in zip(*text_rows, strict=True)]
    return [Inches(TEXT_WIDTH_INCHES * letters / sum(letters_by_column)) for letters in letters_by_column]


def _letters_needed(column_texts: Sequence[str]) -> float:
    """Estimates a column's width in letters. Its longest word counts most, so that no number is split over lines."""
    _header, *cells = column_texts
    words = " ".join(column_texts).split()
    longest_word = min(max(map(len, words), default=0), 30)
    longest_cell = min(max(map(len, cells), default=0), 60)
    padding = 4
    return padding + (2 * longest_word + longest_cell) / 3


def _fill_row(
    row: _Row, texts: Sequence[str], widths: Sequence[Length], *, is_header: bool, keep_with_next: bool
) -> None:
    row_properties = row._tr.get_or_add_trPr()
    row_properties.append(OxmlElement("w:cantSplit"))  # The row does not break across pages.
    if is_header:
        row_properties.append(OxmlElement("w:tblHeader"))  # It is repeated on each page.
    for cell, text, width in zip(row.cells, texts, widths, strict=True):
        cell.width = width
        paragraph = cell.paragraphs[0]
        _add_text(paragraph, text, Pt(8), bold=is_header)
        paragraph.paragraph_format.keep_with_next = keep_with_next


def _add_text(paragraph: Paragraph, text: str, size: Length, *, bold: bool) -> None:
    run = paragraph.add_run(_xml_safe(text))
    run.font.size = size
    run.bold = bold


def _xml_safe(text: str) -> str:
    return NOT_IN_XML.sub(" ", text)
