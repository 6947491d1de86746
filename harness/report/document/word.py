"""Writing a Word document: headings, text, real tables and figures."""

from io import BytesIO

import docx
from docx.enum.text import WD_COLOR_INDEX
from docx.oxml import OxmlElement
from docx.shared import Inches, Mm, Pt
from docx.text.paragraph import Paragraph

from harness.report.document.blocks import Chart, TableBlock
from harness.report.document.charts import NOT_IN_XML

PAGE_MM, MARGIN_MM = (210, 297), 20
TEXT_INCHES, TALLEST_INCHES = (PAGE_MM[0] - 2 * MARGIN_MM) / 25.4, 8.3


class Word:
    def __init__(self, title: str, header: str) -> None:
        """`header` stands on every page."""
        self._document = docx.Document()
        properties, page = self._document.core_properties, self._document.sections[0]
        properties.author, properties.comments, properties.title = "", "", _text(title)[:255]
        page.page_width, page.page_height = map(Mm, PAGE_MM)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(MARGIN_MM)
        self._document.styles["Normal"].font.name = "Times New Roman"
        page.header.paragraphs[0].add_run(_text(header)).font.size = Pt(8)
        self._document.add_heading(_text(title), 0)

    def heading(self, text: str, level: int = 2) -> None:
        self._document.add_heading(_text(text), level)

    def paragraph(self, *sentences: str) -> None:
        self._document.add_paragraph(_text(" ".join(sentences)))

    def for_the_author(self, what: str) -> None:
        self._document.add_paragraph().add_run(_text(f"[AUTHOR: {what}]")).font.highlight_color = WD_COLOR_INDEX.YELLOW

    def table(self, number: str, table: TableBlock) -> None:
        self._caption(number, table.caption).paragraph_format.keep_with_next = True
        rows = [list(table.header), *table.cells()]
        drawn = self._document.add_table(len(rows), len(table.header), "Table Grid")
        drawn.autofit = False
        # Room for a column's longest word comes first, and a number is never broken.
        texts_of = list(zip(*rows, strict=True))
        words = [min(max(map(len, " ".join(column).split()), default=0), 30) for column in texts_of]
        letters = [
            4 + (2 * word + min(max(map(len, own[1:]), default=0), 60)) / 3
            for word, own in zip(words, texts_of, strict=True)
        ]
        for column, own in zip(drawn.columns, letters, strict=True):
            column.width = Inches(TEXT_INCHES * own / sum(letters))
        widths = [column.width for column in drawn.columns]
        for index, (row, texts) in enumerate(zip(drawn.rows, rows, strict=True)):
            # No row breaks across pages, and the first is repeated on each.
            row._tr.get_or_add_trPr().extend(map(OxmlElement, ["w:cantSplit", *["w:tblHeader"] * (not index)]))
            for cell, text, width in zip(row.cells, texts, widths, strict=True):
                cell.width, run = width, cell.paragraphs[0].add_run(_text(text))
                run.font.size, run.bold = Pt(8), not index
                cell.paragraphs[0].paragraph_format.keep_with_next = index < min(len(rows) - 1, 12)
        self._document.add_paragraph()

    def figure(self, number: str, chart: Chart, png: bytes) -> None:
        width, height = chart.figure.get_size_inches()
        self._document.add_picture(BytesIO(png), Inches(width * min(1, TEXT_INCHES / width, TALLEST_INCHES / height)))
        self._document.paragraphs[-1].paragraph_format.keep_with_next = True
        self._caption(number, chart.caption)

    def content(self) -> bytes:
        self._document.save(file := BytesIO())
        return file.getvalue()

    def _caption(self, number: str, text: str) -> Paragraph:
        paragraph = self._document.add_paragraph()
        paragraph.paragraph_format.keep_together = True
        for part, is_bold in ((f"{number}. ", True), (_text(text), False)):
            run = paragraph.add_run(part)
            run.font.size, run.bold = Pt(9), is_bold
        return paragraph


def _text(text: str) -> str:
    return NOT_IN_XML.sub(" ", text)
