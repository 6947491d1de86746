"""One module for each section of the report. Its function `blocks` gives the paragraphs, tables and charts."""
