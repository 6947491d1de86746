"""Titles of columns that are known only after surgery."""

import pytest

from tests.cohort.tables import load_columns, notes, stops

CERTAIN = (
    "Postop Child-Pugh; post-op AFP; PostOpALT; AFP after surgery; POD3 bilirubin; 术后Child分级; postopératoire; "
    "postop_original_glcm_Idm; Recurrence; recurrence_months; Recurrence on CT; Rezidiv; Récidive; 复发; 재발; "
    "Overall survival; OS; OS_months; RFS; Death; LVI; R0; VETC; Edmondson grade; Pathology; pT; Ki-67; "
    "Tumordifferentiation; Lymphovascular invasion; Resection margin; Blood loss; Adjuvant TACE; "
    "R0resection; LVIstatus; afppostop; OS_m; overall_surv; Months since surgery"
)
POSSIBLE = (
    "Survival from baseline; Recurrence in past year; Postoperative history of TACE; Edmondson grade (CT cohort); "
    "LI-RADS grade; Satellite nodules; TNM; Vascular invasion; Biopsy differentiation; Recurrent HCC; TTR"
)
PREOPERATIVE = (
    "PT; PT (s); Preop stage; Pre-op recurrence; T1_Histogram_Mean; History of recurrence; Previous resection; "
    "Family history of cancer death; Child-Pugh grade; BCLC stage; R2*; size_R1; TTP; Survivin; Neo-adjuvant therapy; "
    "post_contrast_T1; Posterior segment; Radiologist MVI; wavelet-LLH_glcm_R0; 术前分级; Tumor margin; AFP (pM)"
)


@pytest.mark.parametrize("title", CERTAIN.split("; "))
def test_a_title_that_can_only_be_postoperative_stops(title):
    for keys in ({}, {"features": ["*"]}):
        cohort, _ = load_columns({title: [0, 1]}, **keys)
        assert stops(cohort) == [("postoperative", title)]
        assert cohort.doubts[0].kind.about_timing


@pytest.mark.parametrize("title", POSSIBLE.split("; "))
def test_a_title_that_may_be_an_imaging_sign_or_a_clinical_grade_is_noted(title):
    cohort, _ = load_columns({title: [0, 1]})
    assert (stops(cohort), notes(cohort)) == ([], [("maybe postoperative", title)])


@pytest.mark.parametrize("title", PREOPERATIVE.split("; "))
def test_a_preoperative_title_raises_no_doubt(title):
    assert not load_columns({title: [0, 1]})[0].doubts


def test_a_column_that_no_method_sees_raises_no_doubt():
    assert not load_columns({"age": [50, 60], "Recurrence": [0, 1]}, clinical=["age"])[0].doubts
