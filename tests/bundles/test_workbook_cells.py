"""The cells of a workbook of predictions, as Excel's formulas see them."""

import io
import re
import zipfile
from pathlib import Path

from harness.results.spreadsheet import table_content


def test_a_row_without_an_answer_has_an_empty_cell_and_not_an_empty_text():
    content = table_content(Path("out.xlsx"), ["patient", "probability"], [["1", ""], ["2", 0.0]])
    sheet = zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml").decode()
    assert re.findall(r'<c r="(\w+)"', sheet) == ["A1", "B1", "A2", "A3", "B3"]
