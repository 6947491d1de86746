"""PyRadiomics' feature classes, fed from a `Texture`. This rests on their internals, hence the exact version pin."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from radiomics import base, firstorder, glcm, gldm, glrlm, glszm, ngtdm

from harness.imaging.fast_radiomics.matrices import Texture


class _Binned(base.RadiomicsFeaturesBase):
    @property
    def texture(self) -> Texture:
        return self.settings["texture"]

    @classmethod
    @cache
    def getFeatureNames(cls) -> dict[str, bool]:
        return super().getFeatureNames()

    def _applyBinning(self, matrix: np.ndarray) -> np.ndarray:
        self.coefficients.update(grayLevels=self.texture.levels, Ng=int(self.texture.levels[-1]))
        return matrix


class _FirstOrder(_Binned, firstorder.RadiomicsFirstOrder):
    def _initCalculation(self, _: None) -> None:
        self.targetVoxelArray = self.imageArray[self.maskArray].astype(float)[None]
        self.coefficients["p_i"] = self.texture.histogram[None] / self.texture.histogram.sum()

    @cached_property
    def percentile(self) -> dict[int, np.ndarray]:
        ranks = (10, 25, 50, 75, 90)
        return dict(zip(ranks, np.percentile(np.sort(self.targetVoxelArray), ranks, axis=1), strict=True))

    @staticmethod
    def _moment(a: np.ndarray, moment: int) -> np.ndarray:
        centred = a - a.mean(axis=1, keepdims=True)
        return (centred**2 * centred ** (moment - 2)).mean(axis=1)  # NumPy's higher powers are slow

    def get10PercentileFeatureValue(self) -> np.ndarray:
        return self.percentile[10]

    def getMedianFeatureValue(self) -> np.ndarray:
        return self.percentile[50]

    def get90PercentileFeatureValue(self) -> np.ndarray:
        return self.percentile[90]

    def getInterquartileRangeFeatureValue(self) -> np.ndarray:
        return self.percentile[75] - self.percentile[25]


class _GLCM(_Binned, glcm.RadiomicsGLCM):
    def _calculateMatrix(self, _: None) -> np.ndarray:
        # Deleting, as PyRadiomics does, gives its memory layout and so its order of summation.
        # On tiny regions, rounding decides whether a direction counts in Imc2.
        absent = np.setdiff1d(np.arange(self.coefficients["Ng"]), self.texture.levels - 1)
        matrix = np.delete(np.delete(self.texture.cooccurrences()[None], absent, 1), absent, 2)
        matrix += matrix.transpose(0, 2, 1, 3).copy()
        pairs = matrix.sum((1, 2))
        if pairs.size > 1 and not pairs.all():
            empty = np.flatnonzero(pairs == 0)
            matrix, pairs = np.delete(matrix, empty, 3), np.delete(pairs, empty, 1)
        matrix /= np.where(pairs, pairs, np.nan)[:, None, None]
        return matrix

    def _calculateCoefficients(self) -> None:
        highest, levels = self.coefficients["Ng"], self.texture.levels
        self.coefficients["Ng"] = 1  # skips its scan of the matrix for each sum and difference of levels
        super()._calculateCoefficients()
        self.coefficients.update(
            Ng=highest,
            kValuesSum=np.arange(2.0, 2 * highest + 1),
            kValuesDiff=np.arange(float(highest)),
            pxAddy=self._marginal(levels[:, None] + levels - 2, 2 * highest - 1),
            pxSuby=self._marginal(np.abs(levels[:, None] - levels), highest),
        )

    def _marginal(self, index: np.ndarray, size: int) -> np.ndarray:
        directions = self.P_glcm.shape[3]
        cell = index[..., None] * directions + np.arange(directions)
        return np.bincount(cell.ravel(), self.P_glcm.ravel(), size * directions).reshape(1, size, directions)

    def getMCCFeatureValue(self) -> Any:
        p, px, py = (np.moveaxis(each[0], -1, 0) for each in (self.P_glcm, *map(self.coefficients.get, ("px", "py"))))
        if len(self.texture.levels) > 2 and np.isfinite(p).all():
            q = np.ascontiguousarray(p / (px * py + self.coefficients["eps"])) @ np.ascontiguousarray(p.mT)
            second = np.sort(np.linalg.eigvals(q).real)[:, -2]
            if second.size and second.min() > 1e-9:  # Nearer zero, rounding decides whether a direction counts.
                return np.sqrt(second).mean()
        return super().getMCCFeatureValue()


class _GLRLM(_Binned, glrlm.RadiomicsGLRLM):
    def _calculateMatrix(self, _: None) -> np.ndarray:
        matrix = self.texture.runs()[None]
        self.coefficients["Nr"] = matrix.sum((1, 2))
        return matrix


class _GLSZM(_Binned, glszm.RadiomicsGLSZM):
    def _initCalculation(self, _: None) -> None:
        matrix, sizes = self.texture.zones()
        self.P_glszm = matrix[None]
        self._calculateCoefficients()
        self.coefficients.update(jvector=sizes.astype(float), Np=self.texture.histogram.sum(keepdims=True))


class _GLDM(_Binned, gldm.RadiomicsGLDM):
    def _calculateMatrix(self, _: None) -> np.ndarray:
        matrix = self.texture.dependences()[None]
        self.coefficients.update(
            Nz=matrix.sum((1, 2)),
            pd=matrix.sum(1),
            pg=matrix.sum(2),
            ivector=self.texture.levels.astype(float),
            jvector=np.arange(1.0, matrix.shape[2] + 1),
        )
        return matrix


class _NGTDM(_Binned, ngtdm.RadiomicsNGTDM):
    def _calculateMatrix(self, _: None) -> np.ndarray:
        return self.texture.tone_differences()[None]


BY_NAME = {"firstorder": _FirstOrder, "glcm": _GLCM, "gldm": _GLDM, "glrlm": _GLRLM, "glszm": _GLSZM, "ngtdm": _NGTDM}
