"""The digital phantom of the Image Biomarker Standardisation Initiative, and its published values.

Zwanenburg et al., Radiology 2020; 295(2): 328-338, and the reference manual, arXiv:1612.07003 (CC BY 4.0).
The values have three significant digits. `force2D` is what the manual calls 2.5D, merged by direction.
"""

import numpy as np
import pytest

from harness.imaging.radiomics import extract_exactly, make_extractor
from harness.imaging.radiomics_engine import names
from harness.imaging.radiomics_engine.parameters import CLASSES
from tests.helpers import volume

# A line for each slice, and a word for each row. A dot is outside the mask.
PHANTOM = """
    14411 14611 41641 44641
    14411 11611 .1311 44611
    144.. 11111 11.11 11611
    144.. 11111 11111 11611
"""
IN_3D = {
    "shape": """MeshVolume 556 VoxelVolume 592 SurfaceArea 388 SurfaceVolumeRatio 0.698 Compactness1 0.0411
        Compactness2 0.599 SphericalDisproportion 1.19 Sphericity 0.843 Maximum3DDiameter 13.1 Elongation 0.816
        Flatness 0.749 MajorAxisLength 11.4 MinorAxisLength 9.31 LeastAxisLength 8.54""",
    "firstorder": """Mean 2.15 Variance 3.05 Skewness 1.08 Kurtosis -0.355 Median 1 Minimum 1 10Percentile 1
        90Percentile 4 Maximum 6 InterquartileRange 3 Range 5 MeanAbsoluteDeviation 1.55
        RobustMeanAbsoluteDeviation 1.11 Energy 567 RootMeanSquared 2.77 Entropy 1.27 Uniformity 0.512""",
    "glcm": """MaximumProbability 0.503 JointAverage 2.14 SumSquares 3.1 JointEntropy 2.4 DifferenceAverage 1.43
        DifferenceVariance 3.06 DifferenceEntropy 1.56 SumAverage 4.29 SumEntropy 1.92 JointEnergy 0.303 Contrast 5.32
        Id 0.677 Idn 0.851 Idm 0.618 Idmn 0.898 InverseVariance 0.0604 Correlation 0.157 Autocorrelation 5.06
        ClusterTendency 7.07 ClusterShade 16.6 ClusterProminence 145 Imc1 -0.157 Imc2 0.52""",
    "glrlm": """ShortRunEmphasis 0.705 LongRunEmphasis 3.06 LowGrayLevelRunEmphasis 0.603 HighGrayLevelRunEmphasis 9.7
        ShortRunLowGrayLevelEmphasis 0.352 ShortRunHighGrayLevelEmphasis 8.54 LongRunLowGrayLevelEmphasis 2.39
        LongRunHighGrayLevelEmphasis 17.6 GrayLevelNonUniformity 21.8 GrayLevelNonUniformityNormalized 0.43
        RunLengthNonUniformity 26.9 RunLengthNonUniformityNormalized 0.513 RunPercentage 0.68 GrayLevelVariance 3.46
        RunVariance 0.574 RunEntropy 2.43""",
    "glszm": """SmallAreaEmphasis 0.255 LargeAreaEmphasis 550 LowGrayLevelZoneEmphasis 0.253
        HighGrayLevelZoneEmphasis 15.6 SmallAreaLowGrayLevelEmphasis 0.0256 SmallAreaHighGrayLevelEmphasis 2.76
        LargeAreaLowGrayLevelEmphasis 503 LargeAreaHighGrayLevelEmphasis 1490 GrayLevelNonUniformity 1.4
        GrayLevelNonUniformityNormalized 0.28 SizeZoneNonUniformity 1 SizeZoneNonUniformityNormalized 0.2
        ZonePercentage 0.0676 GrayLevelVariance 2.64 ZoneVariance 331 ZoneEntropy 2.32""",
    "gldm": """SmallDependenceEmphasis 0.045 LargeDependenceEmphasis 109 LowGrayLevelEmphasis 0.693
        HighGrayLevelEmphasis 7.66 SmallDependenceLowGrayLevelEmphasis 0.00963 GrayLevelNonUniformity 37.9
        SmallDependenceHighGrayLevelEmphasis 0.736 LargeDependenceLowGrayLevelEmphasis 102 GrayLevelVariance 3.05
        LargeDependenceHighGrayLevelEmphasis 235 DependenceNonUniformity 4.86 DependenceNonUniformityNormalized 0.0657
        DependenceVariance 22.1 DependenceEntropy 4.4""",
    "ngtdm": "Coarseness 0.0296 Contrast 0.584 Busyness 6.54 Complexity 13.5 Strength 0.763",
}
BY_SLICE = {
    "glcm": "MaximumProbability 0.489 JointEntropy 2.48 Contrast 5.39 Correlation 0.178 Imc1 -0.124 Imc2 0.487",
    "glrlm": "ShortRunEmphasis 0.665 LongRunEmphasis 3.46 RunPercentage 0.632 RunEntropy 2.52",
    "glszm": "SmallAreaEmphasis 0.368 LargeAreaEmphasis 34.2 ZonePercentage 0.243 ZoneEntropy 3.08",
    "ngtdm": "Coarseness 0.0285 Contrast 0.601 Busyness 6.8 Complexity 14.1 Strength 0.741",
}


@pytest.mark.parametrize(("force_2d", "published"), [(False, IN_3D), (True, BY_SLICE)], ids=["3D", "by slice"])
def test_the_digital_phantom_gives_the_published_values(force_2d, published):
    voxels = np.array(list("".join(PHANTOM.split()).replace(".", "0")), np.int16).reshape(4, 4, 5)
    image = volume(voxels, spacing=(2, 2, 2))
    mask = volume((voxels > 0).astype(np.uint8), spacing=(2, 2, 2))
    classes = {feature_class: list(names.FEATURES[feature_class]) for feature_class in CLASSES}
    extractor = make_extractor({"setting": {"binWidth": 1, "force2D": force_2d}, "featureClass": classes})
    features = extract_exactly(extractor, image, mask)
    features["original_firstorder_Kurtosis"] -= 3  # The standard's is the excess over that of a normal distribution.
    for axis in ("Major", "Minor", "Least"):  # The standard divides the covariance by N - 1, and PyRadiomics by N.
        features[f"original_shape_{axis}AxisLength"] *= np.sqrt(74 / 73)
    expected = {
        f"original_{feature_class}_{name}": float(value)
        for feature_class, text in published.items()
        for name, value in zip(text.split()[::2], text.split()[1::2], strict=True)
    }
    assert {name: float(f"{features[name]:.3g}") for name in expected} == expected
