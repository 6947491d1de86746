"""Input that reads without an error, yet would give a wrong number."""

from pathlib import Path

import pytest
import SimpleITK as sitk

from harness.cohort.drafting.draft import Draft
from harness.cohort.spreadsheet.table import read_table
from harness.errors import InputError
from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.formats.volumes import read_image, read_mask
from harness.pipeline.preparing.doubts.scans import SKIPPED_SLICE
from harness.pipeline.preparing.scan_problems import OTHER_NUMBER_OF_PHASES
from harness.problems import Action, Remedy
from tests.cohort.support import assert_same, load_checked, raised_problems, written
from tests.helpers import image_cohort, image_rows, lesion, write_benchmark, write_rows
from tests.imaging.formats.dicom_files import save, slices


def test_a_mask_drawn_on_every_other_slice_is_refused_and_one_gap_is_pointed_out(messages):
    _, mask = lesion(0, radius_mm=15)
    mask[:, :, 7] = 0
    rows = image_rows(".")
    written(mask, rows[2]["mask"])
    doubts = load_checked(image_cohort(".", rows)).cohort.doubts
    (gap,) = [doubt for doubt in doubts if doubt.kind == SKIPPED_SLICE]
    assert gap.row == 4
    assert f"Note: {gap.message}." in messages
    for level in range(1, 14, 2):
        mask[:, :, level] = 0
    with pytest.raises(InputError, match="skips those between"):
        read_mask(written(mask, "striped.nii.gz"))


def test_one_phase_number_needs_as_many_phases_for_every_patient():
    rows = [{"id": i, "mvi": 0, "ct": f"{i}.nii.gz"} for i in range(3)]
    for i, phases in enumerate((3, 2, 3)):
        sitk.WriteImage(sitk.JoinSeries([lesion([i, phase])[0] for phase in range(phases)]), rows[i]["ct"])
    benchmark = write_benchmark(".", rows, tables='[images]\nct = { image = "ct", phase = 2 }')
    (problem,) = raised_problems(load_checked, benchmark, "predict")
    assert (problem.kind, problem.row) == (OTHER_NUMBER_OF_PHASES, 3)
    assert Remedy(Action.SET_KEY, "images.ct.phase") in problem.remedies
    assert "one of 2 phases, where most patients have 3" in problem.message


def test_phases_keep_their_order_across_midnight():
    first, _ = lesion(0)
    second, _ = lesion(1)
    same = {"SeriesInstanceUID": "1.2.3"}
    files = slices(first, AcquisitionDate="20240101", AcquisitionTime="235950", **same)
    files += slices(second, first=100, AcquisitionDate="20240102", AcquisitionTime="000030", **same)
    save(files, Path("series"))
    assert_same(read_image(Path("series"), VolumeSelector(phase=1)), first)


def test_init_asks_where_several_columns_could_be_the_id_or_the_label():
    titles = ["Case No", "Patient ID", "Imaging MVI", "Pathological MVI", "OStime"]
    write_rows("t.csv", [dict(zip(titles, (i, i // 2, i % 2, i // 4, 10 + i), strict=True)) for i in range(8)])
    draft = Draft(read_table(Path("t.csv"), titles))
    assert (draft.patient, draft.label, len(draft.open_questions)) == ("Patient ID", "Pathological MVI", 2)
    assert "OStime" in draft.left_out
