"""The report of a run: `report.html`, its exported figures and tables, and the manuscript.

Start reading at `page`. Each module of `sections` gives the blocks of one section, `contents` puts the sections in
order, and `layout` exports the blocks and places them on the page. The longer texts are in `templates`.
"""
