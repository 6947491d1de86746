"""What clinicians compare a method with: the tumour's size, a reader's rating, or a published score."""

import math
from collections.abc import Iterator, Mapping, Sequence

from harness.cohort.benchmark import Benchmark
from harness.cohort.columns import categories
from harness.cohort.columns.column import Column


def score_of(weights: Mapping[str, float], values: Mapping[str, float]) -> float:
    """Rounded, so that 0.1 + 0.2 ties with 0.3."""
    return float(f"{math.fsum(weight * values[column] for column, weight in weights.items()):.14g}")


def as_ones_and_zeros(column: Column) -> list[float] | None:
    """A column of words such as `present` and `absent`. None for any other."""
    texts = column.texts()
    words = categories.meanings(set(filter(None, texts)))
    if any(words.get(text) not in ("yes", "no") for text in texts if text):
        return None
    return [float(words[text] == "yes") if text else math.nan for text in texts]


def problems(
    benchmark: Benchmark, columns: Mapping[str, Column], values: Mapping[str, Sequence[float]], *, with_scores: bool
) -> Iterator[str]:
    if size := benchmark.size:
        wrong = (columns[size].where(i) for i, value in enumerate(values[size]) if value <= 0)
        yield from (f"{where}: a size must be above 0; correct it, or leave the cell empty" for where in wrong)
        if values[size] and all(map(math.isnan, values[size])):
            yield f"{columns[size].table.path}: no patient has a number in {size!r}, which is the `size`"
    for name, weights in benchmark.scores.items() if with_scores else ():
        first = columns[next(iter(weights))]
        for i in range(len(first.rows)):
            own = {column: values[column][i] for column in weights}
            # Leaving the patient out of this row alone would end its pairing with the others.
            for column in (column for column, value in own.items() if math.isnan(value)):
                yield (
                    f"{columns[column].where(i)}: the score {name!r} needs a number for every patient; "
                    "fill it in, or list the patient under `exclude_patients`"
                )
            if name in benchmark.probabilities and abs((score := score_of(weights, own)) - 0.5) > 0.5:
                yield f"{first.where(i)}: {name!r} is under `probabilities`, so it must lie from 0 to 1, not {score:g}"
