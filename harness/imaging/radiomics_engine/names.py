"""PyRadiomics' names of the features. A texture class's names are in the order in which its module computes them."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _of_sizes(small: str, large: str, group: str, size: str, tone: str) -> tuple[str, ...]:
    """Runs, zones and dependences have the same sixteen formulas, under other names."""
    return _words(f"""
        {small}Emphasis {large}Emphasis LowGrayLevel{tone}Emphasis HighGrayLevel{tone}Emphasis
        {small}LowGrayLevelEmphasis {small}HighGrayLevelEmphasis {large}LowGrayLevelEmphasis
        {large}HighGrayLevelEmphasis GrayLevelNonUniformity GrayLevelNonUniformityNormalized {size}NonUniformity
        {size}NonUniformityNormalized {group}Percentage GrayLevelVariance {group}Variance {group}Entropy
    """)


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
    "gldm": _of_sizes("SmallDependence", "LargeDependence", "Dependence", "Dependence", ""),
    "glrlm": _of_sizes("ShortRun", "LongRun", "Run", "RunLength", "Run"),
    "glszm": _of_sizes("SmallArea", "LargeArea", "Zone", "SizeZone", "Zone"),
    "ngtdm": _words("Coarseness Contrast Busyness Complexity Strength"),
}
SHAPES = frozenset({"shape", "shape2D"})
ON_REQUEST = {
    "shape": _words("Compactness1 Compactness2 SphericalDisproportion"),
    "shape2D": _words("SphericalDisproportion"),
    "firstorder": _words("StandardDeviation"),
}
"""These follow from other features, so PyRadiomics gives them only where they are named."""
RETIRED = {
    "glcm": _words("Dissimilarity Homogeneity1 Homogeneity2 SumVariance"),
    "gldm": _words("GrayLevelNonUniformityNormalized DependencePercentage"),
}
"""These are constant or equal to another feature. PyRadiomics accepts their names, and never gives them."""


def chosen(feature_class: str, named: list[str] | None) -> frozenset[str]:
    """The features that a parameter file gets, where it lists `named` under the class."""
    usual = set(FEATURES[feature_class]).difference(ON_REQUEST.get(feature_class, ()))
    return frozenset(named or usual).difference(RETIRED.get(feature_class, ()))


def of_laplacian(sigma: float) -> str:
    """How the names of a LoG image's features start. A sigma of 1 and one of 1.0 give different names."""
    return f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D"
