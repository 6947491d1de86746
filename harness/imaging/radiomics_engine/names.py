"""PyRadiomics' names of the features. A full name has three parts, as in `wavelet-LLH_glcm_Contrast`."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _size_matrix_names(*, small: str, large: str, group: str, size: str, level_group: str) -> tuple[str, ...]:
    """Names the sixteen formulas that runs, zones and dependences share. Each class has its own words for the parts."""
    return (
        f"{small}Emphasis",
        f"{large}Emphasis",
        f"LowGrayLevel{level_group}Emphasis",
        f"HighGrayLevel{level_group}Emphasis",
        f"{small}LowGrayLevelEmphasis",
        f"{small}HighGrayLevelEmphasis",
        f"{large}LowGrayLevelEmphasis",
        f"{large}HighGrayLevelEmphasis",
        "GrayLevelNonUniformity",
        "GrayLevelNonUniformityNormalized",
        f"{size}NonUniformity",
        f"{size}NonUniformityNormalized",
        f"{group}Percentage",
        "GrayLevelVariance",
        f"{group}Variance",
        f"{group}Entropy",
    )


FEATURES = {
    "shape": _words("""
        MeshVolume VoxelVolume SurfaceArea SurfaceVolumeRatio Sphericity Compactness1 Compactness2
        SphericalDisproportion Maximum3DDiameter Maximum2DDiameterSlice Maximum2DDiameterColumn Maximum2DDiameterRow
        MajorAxisLength MinorAxisLength LeastAxisLength Elongation Flatness
    """),
    "shape2D": _words("""
        MeshSurface PixelSurface Perimeter PerimeterSurfaceRatio Sphericity SphericalDisproportion MaximumDiameter
        MajorAxisLength MinorAxisLength Elongation
    """),
    "firstorder": _words("""
        Minimum 10Percentile Median 90Percentile Maximum InterquartileRange Range Mean MeanAbsoluteDeviation
        RobustMeanAbsoluteDeviation Variance StandardDeviation Skewness Kurtosis Energy TotalEnergy RootMeanSquared
        Entropy Uniformity
    """),
    "glcm": _words("""
        MaximumProbability JointAverage SumSquares JointEnergy JointEntropy Autocorrelation Correlation
        DifferenceAverage DifferenceVariance DifferenceEntropy Contrast Id Idn Idm Idmn InverseVariance
        SumAverage SumEntropy ClusterTendency ClusterShade ClusterProminence Imc1 Imc2 MCC
    """),
    "gldm": _size_matrix_names(
        small="SmallDependence", large="LargeDependence", group="Dependence", size="Dependence", level_group=""
    ),
    "glrlm": _size_matrix_names(small="ShortRun", large="LongRun", group="Run", size="RunLength", level_group="Run"),
    "glszm": _size_matrix_names(
        small="SmallArea", large="LargeArea", group="Zone", size="SizeZone", level_group="Zone"
    ),
    "ngtdm": _words("Coarseness Contrast Busyness Complexity Strength"),
}
"""The names by class. Except for the shapes, they are in the order in which the class's module gives the values."""
SHAPE_CLASSES = frozenset({"shape", "shape2D"})
"""The classes that depend on the mask alone. They are computed once, and not for each filtered image."""
ON_REQUEST = {
    "shape": _words("Compactness1 Compactness2 SphericalDisproportion"),
    "shape2D": _words("SphericalDisproportion"),
    "firstorder": _words("StandardDeviation"),
}
"""The features that PyRadiomics gives only if a parameter file names them, since they follow from other features."""
RETIRED = {
    "glcm": _words("Dissimilarity Homogeneity1 Homogeneity2 SumVariance"),
    "gldm": _words("GrayLevelNonUniformityNormalized DependencePercentage"),
}
"""The features that PyRadiomics accepts by name, but never gives. They are constant or equal to another feature."""
LOG_PREFIX = "log-"
"""The features of a Laplacian of Gaussian (LoG) have names that start with it."""


def requested_features(feature_class: str, listed_names: list[str] | None) -> frozenset[str]:
    """Gives the features that a parameter file gets of one class. An empty list asks for all the usual ones."""
    if listed_names:
        requested = frozenset(listed_names)
    else:
        requested = frozenset(FEATURES[feature_class]).difference(ON_REQUEST.get(feature_class, ()))
    return requested.difference(RETIRED.get(feature_class, ()))


def of_log_image(sigma: float) -> str:
    """Names the image of a Laplacian of Gaussian (LoG). A sigma of 1 and one of 1.0 give different names."""
    sigma_text = str(sigma).replace(".", "-")
    return f"{LOG_PREFIX}sigma-{sigma_text}-mm-3D"


def image_of(full_name: str) -> str:
    """Gives `wavelet-LLH` for `wavelet-LLH_glcm_Contrast`."""
    image_name, *_ = full_name.split("_")
    return image_name


def class_of(full_name: str) -> str:
    """Gives `glcm` for `wavelet-LLH_glcm_Contrast`."""
    _, feature_class, *_ = full_name.split("_")
    return feature_class
