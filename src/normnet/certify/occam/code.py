"""The prefix-free code of a whole predictor. Each `_write` function has a matching `_read` below it."""

from collections.abc import Iterable
from itertools import groupby
from math import frexp, ldexp
from typing import Any

import numpy as np

from normnet.certify.occam.bits import Reader, Tally, Writer
from normnet.certify.occam.blueprint import CAP_BITS, Blueprint, CodedLayer, Input, Schema, layer_role
from normnet.model import Predictor

CODE_VERSION = 1  # of the words that `encode` writes. Raise it if any word changes its meaning.

_KINDS: tuple[Any, ...] = ("number", "category", "date")
_UNUSUAL_NETWORKS = ((True, "relu"), (False, "leaky_relu"), (False, "tanh"))  # residual?, activation
# A residual network's depth is odd, so this depth and kind can announce an activation for each layer.
_MIXED = (2, (True, "relu"))
_ACTIVATIONS = ("relu", "leaky_relu", "tanh")


def encode(blueprint: Blueprint, schema: Schema) -> np.ndarray:
    """Return the code word of a blueprint, in the version `CODE_VERSION` of the code.

    Parameters
    ----------
    blueprint : Blueprint
        The predictor, in integers and text.
    schema : Schema
        The table's header and the task, which the word does not hold.

    Returns
    -------
    ndarray of uint8
        The word's bits, each 0 or 1.

    Examples
    --------
    >>> layer = CodedLayer(np.array([[3]]), np.array([1]), exponent=0, shift=0)
    >>> len(encode(Blueprint((Input(position=1),), (layer,)), Schema(n_columns=2)))
    28
    """
    writer = Writer()
    _write(writer, blueprint, schema)
    return writer.finish()


def code_length(blueprint: Blueprint, schema: Schema) -> float:
    """Return the length of `encode`'s word, less up to 2 bits, without writing it."""
    tally = Tally()
    _write(tally, blueprint, schema)
    return tally.bits


def decode(code: Iterable[Any], schema: Schema, version: int = 1) -> Predictor:
    """Return the predictor that a code word describes, preprocessing included.

    Parameters
    ----------
    code : iterable of 0 and 1
        The code word, such as a certificate's `code`. Any bits that follow it are ignored.
    schema : Schema
        The table's header and the task, which the word does not hold.
    version : int, default 1
        The version of the code that the word was written in: a certificate's `code_version`.

    Returns
    -------
    Predictor

    Examples
    --------
    >>> layer = CodedLayer(np.array([[3]]), np.array([1]), exponent=0, shift=0)
    >>> word = encode(Blueprint((Input(position=1),), (layer,)), Schema(n_columns=2))
    >>> decode(word, Schema(n_columns=2)).predict([[0, 2]])
    array([7.])
    """
    if version != CODE_VERSION:
        raise ValueError(f"this normnet reads code words of version {CODE_VERSION}, not {version!r}")
    return read_blueprint(Reader(code), schema).predictor(schema)


def _write(out: Writer, blueprint: Blueprint, schema: Schema) -> None:
    columns = {j: list(inputs) for j, inputs in groupby(blueprint.inputs, lambda x: x.position)}
    out.subset(list(columns), schema.n_columns)
    for inputs in columns.values():
        _write_column(out, inputs)
    _write_architecture(out, len(blueprint.layers) - 1, (blueprint.is_residual, blueprint.activation))
    for layer in blueprint.layers[:-1]:
        out.natural(len(layer.bias), "width")
    for k, layer in enumerate(blueprint.layers):
        _write_layer(out, layer, layer_role(k, len(blueprint.layers)))
    if schema.classes is None:
        fraction, exponent = frexp(blueprint.cap)
        out.flag(blueprint.has_log_link, "link")
        out.integer(exponent, "cap")
        out.uniform(int(ldexp(fraction - 0.5, CAP_BITS)), 1 << CAP_BITS - 1)


def read_blueprint(bits: Reader, schema: Schema) -> Blueprint:
    """Read one code word, and return its blueprint."""
    inputs = tuple(x for j in bits.subset(schema.n_columns) for x in _read_column(bits, j))
    depth, kind = _read_architecture(bits)
    widths = [len(inputs), *(bits.natural("width") for _ in range(depth)), schema.n_outputs]
    layers = tuple(
        _read_layer(bits, widths[k + 1], widths[k], layer_role(k, depth + 1)) for k in range(depth + 1)
    )
    if schema.classes is not None:
        return Blueprint(inputs, layers, *kind)
    has_log_link, exponent = bits.flag("link"), bits.integer("cap")
    fraction = 0.5 + ldexp(bits.uniform(1 << CAP_BITS - 1), -CAP_BITS)
    return Blueprint(inputs, layers, *kind, has_log_link, ldexp(fraction, exponent))


def _write_architecture(out: Writer, depth: int, kind: tuple[bool, Any]) -> None:
    if not isinstance(kind[1], str):
        _write_architecture(out, *_MIXED)
        out.natural(depth, "depth")
        for name in kind[1]:
            out.uniform(_ACTIVATIONS.index(name), len(_ACTIVATIONS))
        return
    out.natural(depth, "depth")
    if depth:
        out.flag(kind in _UNUSUAL_NETWORKS, "unusual network")
        if kind in _UNUSUAL_NETWORKS:
            out.uniform(_UNUSUAL_NETWORKS.index(kind), len(_UNUSUAL_NETWORKS))


def _read_architecture(bits: Reader) -> tuple[int, tuple[bool, Any]]:
    depth, kind = bits.natural("depth"), (False, "relu")
    if depth and bits.flag("unusual network"):
        kind = _UNUSUAL_NETWORKS[bits.uniform(len(_UNUSUAL_NETWORKS))]
    if (depth, kind) != _MIXED:
        return depth, kind
    depth = bits.natural("depth")
    return depth, (False, tuple(_ACTIVATIONS[bits.uniform(len(_ACTIVATIONS))] for _ in range(depth)))


def _write_layer(out: Writer, layer: CodedLayer, role: str) -> None:
    out.integer(layer.exponent, "step")
    out.natural(layer.shift, "shift")
    out.integers(layer.weight, ("weight", role))
    out.integers(layer.bias, ("bias", role))


def _read_layer(bits: Reader, n_out: int, n_in: int, role: str) -> CodedLayer:
    exponent, shift = bits.integer("step"), bits.natural("shift")
    weight = bits.integers((n_out, n_in), ("weight", role))
    return CodedLayer(weight, bits.integers((n_out,), ("bias", role)), exponent, shift)


def _write_column(out: Writer, inputs: list[Input]) -> None:
    first = inputs[0]
    is_plain = inputs == [Input(first.position, exponent=first.exponent, center=first.center)]
    out.flag(is_plain, "plain column")
    if is_plain:
        _write_scaling(out, first, Input(first.position))
        return
    out.flag(first.kind != "number", "not a number")
    if first.kind != "number":
        out.flag(first.kind == "date", "date")
    out.natural(len(inputs) - 1, "inputs")
    before = Input(first.position)
    for x in inputs:
        out.flag(x.is_flag, "flag")
        if x.kind == "category" and not x.is_flag:
            out.text(x.level)
        elif not x.is_flag:
            _write_ramp(out, x, before)
            before = x


def _read_column(bits: Reader, position: int) -> list[Input]:
    if bits.flag("plain column"):
        return [_read_scaling(bits, Input(position))]
    kind = _KINDS[1 + bits.flag("date") if bits.flag("not a number") else 0]
    inputs, before = [], Input(position, kind)
    for _ in range(bits.natural("inputs") + 1):
        if bits.flag("flag"):
            inputs.append(Input(position, kind, is_flag=True))
        elif kind == "category":
            inputs.append(Input(position, kind, level=bits.text()))
        else:
            before = _read_ramp(bits, before)
            inputs.append(before)
    return inputs


def _write_ramp(out: Writer, x: Input, before: Input) -> None:
    out.flag(x.period != before.period, "new period")
    if x.period != before.period:
        out.natural(x.period, "period")
        before = Input(x.position)
    _write_scaling(out, x, before)
    for name, end in (("low", x.low), ("high", x.high)):
        out.flag(end is not None, ("has", name))
        if end is not None:
            out.integer(end, name)
    out.integer(x.fill, "fill")


def _read_ramp(bits: Reader, before: Input) -> Input:
    if bits.flag("new period"):
        before = Input(before.position, before.kind, period=bits.natural("period"))
    x = _read_scaling(bits, before)
    low, high = (bits.integer(name) if bits.flag(("has", name)) else None for name in ("low", "high"))
    return x._replace(low=low, high=high, fill=bits.integer("fill"))


def _write_scaling(out: Writer, x: Input, before: Input) -> None:
    """Write x's exponent and center as changes from the column's previous input, which are usually small."""
    out.integer(x.exponent - before.exponent, "exponent")
    out.integer(x.center - _center_at(before, x.exponent), "center")


def _read_scaling(bits: Reader, before: Input) -> Input:
    exponent = before.exponent + bits.integer("exponent")
    return before._replace(exponent=exponent, center=_center_at(before, exponent) + bits.integer("center"))


def _center_at(x: Input, exponent: int) -> int:
    """Return x's center in units of 2^exponent, or 0 if that is too large to write."""
    center = x.center << max(0, x.exponent - exponent) >> max(0, exponent - x.exponent)
    return center if center.bit_length() < 60 else 0
