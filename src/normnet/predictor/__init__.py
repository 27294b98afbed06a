"""A fitted model as an immutable value, and the raw tables that it reads."""

from normnet.predictor.features import Features
from normnet.predictor.hashing import hash_rows
from normnet.predictor.path import Path
from normnet.predictor.predictor import Predictor
from normnet.predictor.table import Column, Table, dense

__all__ = ["Column", "Features", "Path", "Predictor", "Table", "dense", "hash_rows"]
