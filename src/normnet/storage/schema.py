"""The schema: how each part of a model is stored, as its class's parameters and annotations say.

To save a new field, give it a default that suits older files, and a row in docs/model-file.md.
"""

import inspect
import re
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from normnet.certify import BoundedLoss, TrainingRows
from normnet.model import Column, Path, Predictor
from normnet.model.families import Family
from normnet.network import Network, PlainNetwork, ResidualNetwork
from normnet.storage.kinds import (
    ARRAY,
    DATA,
    DICTIONARY,
    FAMILY,
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Compressed,
    Kind,
    ListOf,
    Nullable,
    OneOf,
    Part,
    Shared,
    Value,
)
from normnet.storage.saved_model import SavedModel

_KINDS: dict[Any, Kind] = {
    str: TEXT,
    Literal: TEXT,
    bool: FLAG,
    int: INTEGER,
    float: NUMBER,
    np.ndarray: ARRAY,
    dict: DICTIONARY,
    Family: FAMILY,
}


def kind_of(annotation: Any) -> Kind:
    """Return how a field of this type is stored. A dataclass or a named tuple is a part of its own."""
    origin: Any = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin in _KINDS:
        return _KINDS[origin]
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return Nullable(kind_of(arguments[0]))
    if origin is tuple and len(set(arguments) - {...}) == 1:
        return ListOf(kind_of(arguments[0]))
    if is_dataclass(origin) or hasattr(origin, "_fields"):
        return part(origin)
    raise TypeError(f"a model file cannot hold a field of type {annotation}")


def part(cls: Any, name: str = "", /, **kinds: Kind) -> Part:
    """Return the part with a key for each of the class's parameters. `kinds` overrule their annotations."""
    hints, parameters = get_type_hints(cls), inspect.signature(cls).parameters
    fields = {key: kinds.get(key) or kind_of(hints[key]) for key in parameters}
    return Part(name or re.sub(r"\B(?=[A-Z])", " ", cls.__name__).lower(), cls, fields)


_ARRAYS = ListOf(ARRAY)
_ACTIVATION = Value("text or a tuple of texts", (str, tuple))
_KINDS[Column] = Shared("columns", part(Column))
_KINDS[BoundedLoss] = part(BoundedLoss, "loss")
_KINDS[Network] = OneOf(
    "architecture",
    {
        "plain": part(PlainNetwork, weights=_ARRAYS, biases=_ARRAYS, activation=_ACTIVATION),
        "residual": part(ResidualNetwork, V=ARRAY, W=_ARRAYS, U=_ARRAYS, u=ARRAY, biases=_ARRAYS),
    },
)
_KINDS[Predictor] = Shared(
    "predictors",
    part(
        Predictor,
        link=TEXT,
        refitted_on=kind_of(tuple[TrainingRows, ...]),
        **dict.fromkeys(["y_center", "y_scale", "y_low", "y_high"], ARRAY),
    ),
)
PATH = part(Path, standard_errors=Nullable(ARRAY))
MODEL = part(SavedModel, "model", path=Nullable(Compressed(PATH)), notes=DATA)
