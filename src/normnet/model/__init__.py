"""A fitted model as an immutable value, and the raw tables that it reads."""

from normnet.model.background import Background
from normnet.model.features import Features
from normnet.model.hashing import hash_rows
from normnet.model.labelled import LabelledRows
from normnet.model.path import Path
from normnet.model.predictor import Predictor
from normnet.model.survival import Baseline
from normnet.model.table import Column, Table, UnseenLevelWarning, dense

__all__ = [
    "Background",
    "Baseline",
    "Column",
    "Features",
    "LabelledRows",
    "Path",
    "Predictor",
    "Table",
    "UnseenLevelWarning",
    "dense",
    "hash_rows",
]
