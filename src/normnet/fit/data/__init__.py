"""A raw table made ready for fitting: its target, its inputs and its folds."""

from normnet.fit.data.prepared import Data, View, prepare

__all__ = ["Data", "View", "prepare"]
