"""What is doubtful about a cohort's images and masks, from the facts noted when they were read."""

from collections.abc import Iterator

from harness.doubts import Doubt, Kind
from harness.pipeline.staging import Staged

SKIPPED_SLICE = Kind("skipped slice", "the mask skips a slice")
SAME_SCAN = Kind("same scan", "one scan stands for several images")


def scan_doubts(staged: Staged) -> Iterator[Doubt]:
    for lesion in staged.cohort.lesions:
        where = staged.cohort.where(lesion)
        if any(staged.volumes[m].facts["skips_a_slice"] for m in lesion.masks.values() if m in staged.volumes):
            yield Doubt(SKIPPED_SLICE, f"{where}: the mask is empty on one slice between two others", lesion.patient)
        names: dict[str, str] = {}
        for name, source in lesion.images.items():
            if source in staged.volumes and (twin := names.setdefault(staged.volumes[source].content, name)) != name:
                yield Doubt(SAME_SCAN, f"{where}: {twin} and {name} are the same scan", lesion.patient)
