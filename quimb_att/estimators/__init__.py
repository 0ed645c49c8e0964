"""Born trees as scikit-learn estimators, one for each job on a table."""

from .density import BornTreeDensity, BornTreeImputer
from .outliers import BornTreeOutlierDetector
from .prediction import BornTreeClassifier, BornTreeRegressor
from .synthesizer import BornTreeSynthesizer

__all__ = [
    "BornTreeClassifier",
    "BornTreeDensity",
    "BornTreeImputer",
    "BornTreeOutlierDetector",
    "BornTreeRegressor",
    "BornTreeSynthesizer",
]
