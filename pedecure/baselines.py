"""The methods that PeDecURe is compared with, as scikit-learn transformers with the same ``fit``."""

from pedecure.decomposition.estimators import ACPCA, PCA, PLS

__all__ = ["ACPCA", "PCA", "PLS"]
