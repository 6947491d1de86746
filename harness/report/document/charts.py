"""The figures' common look, and the two layouts that hold any number of entries."""

import logging
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from itertools import cycle
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from harness.stats.chance import COIN_TOSS
from harness.stats.curves import mean_roc, roc

# Okabe and Ito's colours. No meaning rests on colour alone: markers and dashes differ too.
BLUE, ORANGE, GREY, PALE = "#0072B2", "#D55E00", "#595959", "#C8C8C8"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
DASHES = ("-", "--", "-.", ":")
DPI, PRINT_DPI = 300, 600
WIDTH, COLUMN = 7.0, 3.35
"""Those of a journal's page and of one of its columns: 178 and 85 mm. All sizes here are in inches."""
PANEL_TITLE_LETTERS = 23
"""On one line, which then holds `score:number_of_lesions`."""
CJK_FONTS = ["Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"]
CJK_FONTS += ["PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "Arial Unicode MS"]  # macOS and Windows
NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Interval(NamedTuple):
    value: float
    low: float
    high: float
    filled: bool = True
    chance: float | None = None
    """Where this row's level of chance is not the panel's."""


def raised_chance(level: float) -> float | None:
    """For `Interval.chance`."""
    return level if level > COIN_TOSS else None


def about_chance(intervals: Iterable[Interval | None]) -> str:
    """What a caption adds where a row has its own level of chance."""
    if any(interval and interval.chance is not None for interval in intervals):
        return " A black bar marks the AUC of random scores, for a row that takes each patient's highest lesion."
    return ""


@contextmanager
def house_style() -> Iterator[None]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    settings = {
        "font.family": ["DejaVu Sans", *(name for name in CJK_FONTS if name in installed), "sans-serif"],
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
    log = logging.getLogger("matplotlib.font_manager")  # It warns of every weight that a fallback font lacks.
    with style.context(["default", settings]), ExitStack() as restore:
        restore.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
        yield


def pictures(figure: Figure, source: str, *, synthetic: bool, formats: Collection[str] = ()) -> dict[str, bytes]:
    """By file format. A figure may be pasted anywhere, so it says by itself whose patients it shows."""
    if synthetic:
        figure.suptitle(f"SYNTHETIC DATA: {source}", x=0.01, ha="left", size=8, weight="bold", color=ORANGE)
    else:
        figure.suptitle(source, x=0.01, ha="left", size=8, color=GREY)
    if layout := figure.get_layout_engine():  # Once, where each format would do it again.
        layout.execute(figure)
        figure.set_layout_engine(None)
    return {ending: _saved(figure, ending) for ending in ("png", "svg", *formats)}


def _saved(figure: Figure, ending: str) -> bytes:
    options: dict[str, dict[str, Any]] = {
        "png": {"dpi": DPI, "pil_kwargs": {"compress_level": 3}},
        "svg": {"metadata": {"Date": None}},
        "pdf": {"metadata": {"CreationDate": None}},
        "tiff": {"dpi": PRINT_DPI},
    }
    figure.savefig(file := BytesIO(), format=ending, **options[ending])
    if ending == "tiff":  # Journals want no transparency.
        Image.open(file).convert("RGB").save(file := BytesIO(), "tiff", compression="tiff_lzw", dpi=(PRINT_DPI,) * 2)
    return file.getvalue()


def label(text: str, width: int = 34, lines: int = 2) -> str:
    """Users' text, wrapped. What is too long loses its middle, since names tend to differ at their ends."""
    text = NOT_IN_XML.sub(" ", text)
    width = width // 2 if any(ord(c) >= 0x2E80 for c in text) else width  # CJK letters are twice as wide.
    if len(text) > width * lines:
        half = (width * lines - 1) // 2
        text = f"{text[:half]}…{text[-half:]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped)


def blank(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def panels(titles: Sequence[str], x: str, y: str, height: float = 2.05) -> tuple[Figure, list[Axes]]:
    """A panel for each title. Thirty curves in one could not be told apart by anybody."""
    columns = min(len(titles), 4)
    rows = ceil(len(titles) / columns)
    scale = 1.3 if columns < 4 else 1.0
    figure = blank(rows * height * scale + 0.6, max(min(columns * 2 * scale, WIDTH), COLUMN))
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title)
    figure.supxlabel(x)
    figure.supylabel(y)
    return figure, axes


def panel_title(name: str, detail: str = "") -> str:
    return f"{label(name, PANEL_TITLE_LETTERS)}\n{detail}".strip()


def unit_square(panel: Axes) -> None:
    panel.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
    panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def overlaid_roc(curves: Mapping[str, Iterable[tuple[np.ndarray, np.ndarray]]]) -> Figure:
    """A mean curve for each name, from the labels and scores of each of its folds."""
    figure = blank(3.4 + 0.15 * sum(label(name, 48).count("\n") + 1 for name in curves), COLUMN)
    panel = figure.add_subplot(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    unit_square(panel)
    lines = [
        panel.plot(*mean_roc([roc(*fold) for fold in folds]), color=colour, linestyle=dashes, linewidth=1.3)[0]
        for folds, colour, dashes in zip(curves.values(), cycle(COLOURS), cycle(DASHES))
    ]
    figure.legend(lines, [label(name, 48) for name in curves], loc="outside lower center", handlelength=2.5, fontsize=7)
    return figure


def forest(
    names: Sequence[str],
    columns: Sequence[tuple[str, Sequence[Interval | None]]],
    x: str,
    null: float,
    remarks: Sequence[str] = (),
) -> Figure:
    """A row for each name and a panel for each titled column, all on one scale; `remarks` stand to the right."""
    labels = [label(name, 42) for name in names]
    across = min(len(columns), 4)
    down = ceil(len(columns) / across)
    step = 0.32 if any("\n" in text for text in labels) else 0.24
    heading = 0.14 * max(title.count("\n") for title, _ in columns)
    figure = blank(down * (len(names) * step + heading + 0.6) + 0.55)
    known = [interval for _, column in columns for interval in column if interval]
    levels = [null, *(interval.chance for interval in known if interval.chance is not None)]
    low = min([*levels, *(interval.low for interval in known)])
    high = max([*levels, *(interval.high for interval in known)])
    margin = 0.05 * (high - low) or 0.1
    for index, (title, column) in enumerate(columns):
        panel = figure.add_subplot(down, across, index + 1)
        panel.axvline(null, color=GREY, linestyle=":", linewidth=0.8)
        _intervals(panel, column)
        panel.set(title=title, xlim=(low - margin, high + margin), ylim=(len(names) - 0.4, -0.6))
        panel.set_yticks(range(len(names)), labels)
        panel.xaxis.set_major_locator(MaxNLocator(7 if across == 1 else 3, steps=[1, 2, 2.5, 5, 10]))
        panel.tick_params(axis="y", length=0, labelleft=index % across == 0)
        panel.spines["left"].set_visible(across > 1)
    for row, remark in enumerate(remarks):
        panel.text(1.02, row, remark, transform=panel.get_yaxis_transform(), va="center")
    if len(columns) == 1:
        panel.set_xlabel(x)
    else:
        figure.supxlabel(x)
    return figure


def _intervals(panel: Axes, column: Sequence[Interval | None]) -> None:
    for row, found in enumerate(column):
        if found:
            colour = BLUE if found.filled else ORANGE
            panel.plot([found.low, found.high], [row, row], color=colour, linewidth=1.4)
            panel.plot(found.value, row, "o", color=colour, mfc=colour if found.filled else "white", markersize=5)
            if found.chance is not None:
                panel.plot([found.chance] * 2, [row - 0.5, row + 0.5], color="black", linewidth=0.9)
