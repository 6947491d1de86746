"""Compiled code gives its values by position, so their order must be that of the names."""

import pytest

from harness.imaging.radiomics_engine import names
from harness.imaging.radiomics_engine.firstorder import FirstOrderFeatures
from harness.imaging.radiomics_engine.glcm_formulas import GlcmFeatures
from harness.imaging.radiomics_engine.ngtdm import NgtdmFeatures

FIELDS_NAMED_OTHERWISE = {"percentile_10": "10percentile", "percentile_90": "90percentile"}


@pytest.mark.parametrize(
    ("feature_class", "values_type"),
    [("firstorder", FirstOrderFeatures), ("glcm", GlcmFeatures), ("ngtdm", NgtdmFeatures)],
)
def test_the_fields_are_in_the_order_of_the_names(feature_class, values_type):
    fields = [FIELDS_NAMED_OTHERWISE.get(field, field).replace("_", "") for field in values_type._fields]
    assert fields == [name.lower() for name in names.FEATURES[feature_class]]
