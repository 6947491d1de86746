"""The figures' common look and layouts, and how a figure is saved. All sizes are in inches."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from io import BytesIO
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from harness.report.document.drawing_process import in_drawing_process
from harness.results.schema import ScoredRow
from harness.stats.curves import mean_roc, roc

# Okabe and Ito's colours. No meaning rests on colour alone: markers and dashes differ too.
BLUE = "#0072B2"
ORANGE = "#D55E00"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
GREY = "#595959"
PALE = "#C8C8C8"
DASHES = ("-", "--", "-.", ":")
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 0.8}
"""The look of a line to compare with, such as the level of chance."""

PAGE_WIDTH = 7.0
"""The width of a journal's page: 178 mm."""
COLUMN_WIDTH = 3.35
"""The width of a journal's column: 85 mm."""
MOST_PANELS_ACROSS = 4
PANEL_TITLE_LETTERS = 23
"""How many letters fit on one line of a panel's title. `score:number_of_lesions` just fits."""

PNG_DPI = 300
TIFF_DPI = 600
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"dpi": PNG_DPI, "pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "tiff": {"dpi": TIFF_DPI},
}

CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    # These come with macOS and Windows.
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "Arial Unicode MS",
)
"""Fonts that have Chinese, Japanese and Korean letters."""
FIRST_CJK_CODE_POINT = 0x2E80
NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
"""Control characters and the like, which would spoil an SVG or a Word file."""


def house_style() -> AbstractContextManager[None]:
    """Replaces matplotlib's settings, the user's own included, by ours for the length of a `with` block.

    The settings belong to the whole process, so use this only in a function that `in_drawing_process` runs.
    """
    installed_fonts = {font.name for font in font_manager.fontManager.ttflist}
    fallback_fonts = [name for name in CJK_FONTS if name in installed_fonts]
    settings = {
        "font.family": ["DejaVu Sans", *fallback_fonts, "sans-serif"],
        "font.size": 8,
        "axes.titlesize": 8,
        "figure.labelsize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,
        "text.hinting": "no_hinting",  # Else a text's width depends on the resolution, and long ones are cut.
        "svg.fonttype": "none",  # The viewer's fonts then draw the scripts that ours lack.
        "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
        "svg.hashsalt": "mvi-zoo",
    }
    return style.context(["default", settings])


def draw_pictures(draw: Callable[[], Figure], source: str, *, synthetic: bool) -> dict[str, bytes]:
    """Draws one figure in the house style, in a process of its own, and returns its file in each format.

    `draw` is pickled, so it must be a module's function, or a `functools.partial` of one.
    """
    return in_drawing_process(_styled_pictures, draw, source, synthetic)


def _styled_pictures(draw: Callable[[], Figure], source: str, synthetic: bool) -> dict[str, bytes]:
    with house_style():
        return save_pictures(draw(), source, synthetic=synthetic)


def save_pictures(figure: Figure, source: str, *, synthetic: bool, formats: Collection[str] = ()) -> dict[str, bytes]:
    """Saves a figure as PNG, SVG and any further `formats`, and returns each file by its format.

    A figure may be pasted anywhere, so it gets a title that says by itself whose patients it shows: the `source`.
    """
    if synthetic:
        figure.suptitle(f"SYNTHETIC DATA: {source}", x=0.01, ha="left", size=8, weight="bold", color=ORANGE)
    else:
        figure.suptitle(source, x=0.01, ha="left", size=8, color=GREY)
    if layout := figure.get_layout_engine():  # The layout is computed once here, and not again for each format.
        layout.execute(figure)
        figure.set_layout_engine(None)
    return {file_format: _save(figure, file_format) for file_format in ("png", "svg", *formats)}


def _save(figure: Figure, file_format: str) -> bytes:
    file = BytesIO()
    figure.savefig(file, format=file_format, **_SAVE_OPTIONS[file_format])
    if file_format != "tiff":
        return file.getvalue()
    opaque_file = BytesIO()  # Journals want no transparency.
    Image.open(file).convert("RGB").save(opaque_file, "tiff", compression="tiff_lzw", dpi=(TIFF_DPI, TIFF_DPI))
    return opaque_file.getvalue()


def wrap_label(text: str, width: int = 34, lines: int = 2) -> str:
    """Wraps a user's text to at most `lines` lines of `width` letters.

    If the text is too long, its middle is replaced by "…", since names tend to differ at their ends.
    """
    text = NOT_IN_XML.sub(" ", text)
    if any(ord(letter) >= FIRST_CJK_CODE_POINT for letter in text):
        width //= 2  # CJK letters are twice as wide.
    if len(text) > width * lines:
        half = (width * lines - 1) // 2
        text = f"{text[:half]}…{text[-half:]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:  # Breaking between words wastes too much room.
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped)


def row_label(row: ScoredRow) -> str:
    """Names a row in a figure, and marks it if it ran with reduced settings."""
    return f"{row.name} (quick)" if row.reduced else row.name


def blank_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    """Makes an empty figure."""
    return Figure(figsize=(width, height), layout="constrained")


def panels(titles: Sequence[str], x_label: str, y_label: str, panel_height: float = 2.05) -> tuple[Figure, list[Axes]]:
    """Makes a figure with an empty panel for each title, since many curves in one panel would be unreadable."""
    across = min(len(titles), MOST_PANELS_ACROSS)
    down = ceil(len(titles) / across)
    enlargement = 1.3 if across < MOST_PANELS_ACROSS else 1.0
    width = max(min(across * 2 * enlargement, PAGE_WIDTH), COLUMN_WIDTH)
    figure = blank_figure(down * panel_height * enlargement + 0.6, width)
    axes = []
    for number, title in enumerate(titles, 1):
        panel = figure.add_subplot(down, across, number)
        panel.set_title(title)
        axes.append(panel)
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    return figure, axes


def panel_title(name: str, detail: str = "") -> str:
    """Wraps a name to a panel's width, and puts the `detail` on a line under it."""
    return f"{wrap_label(name, PANEL_TITLE_LETTERS)}\n{detail}".strip()


def draw_unit_square(panel: Axes) -> None:
    """Makes both axes run from 0 to 1, and draws the diagonal."""
    panel.plot([0, 1], [0, 1], **REFERENCE_LINE)
    panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def overlaid_roc(folds_by_name: Mapping[str, Iterable[tuple[np.ndarray, np.ndarray]]]) -> Figure:
    """Draws a mean ROC curve for each name into one panel, from the labels and scores of each of its folds."""
    legend_texts = [wrap_label(name, width=48) for name in folds_by_name]
    legend_lines = sum(text.count("\n") + 1 for text in legend_texts)
    figure = blank_figure(3.4 + 0.15 * legend_lines, COLUMN_WIDTH)
    panel = figure.add_subplot(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    draw_unit_square(panel)
    lines = []
    for folds, colour, dashes in zip(folds_by_name.values(), cycle(COLOURS), cycle(DASHES)):
        mean_curve = mean_roc([roc(labels, scores) for labels, scores in folds])
        lines += panel.plot(*mean_curve, color=colour, linestyle=dashes, linewidth=1.3)
    figure.legend(lines, legend_texts, loc="outside lower center", handlelength=2.5, fontsize=7)
    return figure
