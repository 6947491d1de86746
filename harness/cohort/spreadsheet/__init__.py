"""From a CSV file or a workbook, as people save it, to a header and numbered rows of text."""
