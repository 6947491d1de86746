"""The report of a run: `report.html`, its exported figures and tables, and the manuscript.

`page` is the way in. Each module of `sections` gives the blocks of one section, `contents` puts the sections in order,
and `layout` exports the blocks and sets them on the page. The longer texts are in `templates`.
"""
