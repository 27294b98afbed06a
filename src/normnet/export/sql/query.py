"""Assembling the query: a chain of steps, each naming the values that later ones use more than once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from normnet.certify import Calibration
from normnet.export.outputs import class_labels, outputs, unused_name
from normnet.export.sql.columns import SOURCE, Category, read_as_is, read_date, read_number
from normnet.export.sql.dialects import DIALECTS, Dialect
from normnet.export.sql.ops import Expression, SqlOps, matrix
from normnet.model import Column, Predictor

_MOST_STEPS = 200  # the engines nest the steps, and limit their depth
_MOST_NESTED = 12  # expressions inside one another: SQLite's parser has a stack of 100 entries
_LOG_EXPOSURE = "CASE WHEN {0} > 0 THEN LN({0}) WHEN {0} = 0 THEN -1e30 END"  # the engines refuse LN(0)


def to_sql(
    predictor: Predictor,
    table: str | Sequence[str],
    *,
    keep: str | Sequence[str] = (),
    dialect: str = "duckdb",
    offset: str | Sequence[str] | None = None,
    exposure: str | None = None,
    calibration: Calibration | None = None,
    coverage: float = 0.9,
    delta: float | None = None,
) -> str:
    """Export a predictor as one SELECT from a table's columns to its predictions.

    Parameters
    ----------
    predictor : Predictor
    table, keep, dialect, offset, exposure
        As for an estimator's `to_sql`.
    calibration : Calibration, optional
        With one, the query gives intervals or prediction sets too.
    coverage, delta : float
        As for `predict_interval`.

    Returns
    -------
    str
        The query, without a final semicolon.

    Examples
    --------
    >>> import sqlite3
    >>> from normnet import PlainNetwork
    >>> query = to_sql(Predictor.of_network(PlainNetwork([[[2]]], [[1]])), "t", dialect="sqlite")
    >>> cursor = sqlite3.connect(":memory:").execute("CREATE TABLE t AS SELECT 3 AS x0")
    >>> cursor.execute(query).fetchall()
    [(7.0,)]
    """
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be 'duckdb', 'sqlite' or 'postgres', not {dialect!r}")
    engine, path, keep = DIALECTS[dialect], _names(table), list(dict.fromkeys(_names(keep)))
    if not path:
        raise ValueError("table must name a table or a view")
    if exposure is not None and not predictor.has_exposure:
        raise ValueError("exposure is for a model with a log link that was fitted with an offset")
    if texts := [column.parent for column in predictor.columns if column.word]:
        raise ValueError(
            f"the model reads the words of column {texts[0]!r}, and SQL cannot split text as normnet does: "
            "fit without that column, or use to_onnx with onnx_inputs"
        )
    offset_names = [] if exposure is not None and offset is None else _offset_names(predictor, offset)
    _check_names(engine, [*(column.name for column in predictor.columns), *keep, *offset_names])
    prefix = "normnet_"  # of the query's own tables, which would hide a table of the same name
    while str(path[-1]).lower().startswith(prefix):
        prefix += "_"

    ops, categories = SqlOps(engine), list[Category]()
    values: list[object] = []
    features = predictor.features
    sizes = np.abs(features.center) + np.abs(features.scale)
    for j, column in enumerate(predictor.columns):
        if column.kind == "category":
            categories.append(Category(ops, column, f"{prefix}levels{len(categories)}"))
            values.append(categories[-1].code)
        elif column.kind == "date":
            values.append(read_date(ops, column))
        else:
            values.append(read_number(ops, column, sizes[features.source == j].max(initial=0)))
    offsets = [read_number(ops, Column(name, 0)) for name in offset_names]
    if exposure is not None:
        logarithm = ops.expression(_LOG_EXPOSURE, read_number(ops, Column(exposure, 0)))
        offsets = [ops.expression("({0} + {1})", x, logarithm) for x in offsets] or [logarithm]
    matrices = outputs(
        ops, predictor, matrix(values), matrix(offsets) if offsets else None, calibration, coverage, delta
    )

    results: dict[str, Expression | str] = {name: read_as_is(ops, name) for name in keep}
    taken = {engine.name_key(name).lower() for name in keep}
    for name, entry in _named(predictor, matrices):
        result = ops.sql(entry)
        for x in offsets:  # LEAST and GREATEST skip a NULL, which would pass for a prediction
            result = ops.expression("CASE WHEN {0} IS NOT NULL THEN {1} END", x, result)
        results[_result_name(engine, name, taken)] = result
    return _query(ops, results, ".".join(map(engine.identifier, path)), categories, prefix)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _offset_names(predictor: Predictor, offset: str | Sequence[str] | None) -> list[str]:
    n = predictor.n_offsets
    if offset is None:
        taken = {column.name.lower() for column in predictor.columns}
        return [unused_name(name, taken) for name in _numbered("offset", n)]
    if not n:
        raise ValueError("this model was fitted without an offset, so it takes none")
    if len(_names(offset)) not in (1, n):
        raise ValueError(f"offset must name one column, or one for each output, not {offset!r}")
    return _names(offset)


def _numbered(name: str, n: int) -> list[str]:
    return [name] if n == 1 else [f"{name}_{k + 1}" for k in range(n)]


def _check_names(engine: Dialect, names: list[str]) -> None:
    first: dict[bytes, str] = {}
    for name in names:
        other = first.setdefault(engine.name_key(name), name)
        if other != name:
            raise ValueError(
                f"{engine.name} cannot tell the columns {other!r} and {name!r} apart: rename one"
            )


def _result_name(engine: Dialect, name: str, taken: set[bytes]) -> str:
    """The name, made to differ from those `taken`, which it joins.

    It gains trailing underscores or, if the engine would cut those off, ends in its place among the results.
    """
    whole, limit, place = name, engine.max_name_bytes, len(taken)
    while (key := engine.name_key(name).lower()) in taken or (limit and len(name.encode()) > limit):
        name += "_"
        if limit and len(name.encode()) > limit:
            place += 1
            name = whole.encode()[: limit - len(f"_{place}")].decode(errors="ignore") + f"_{place}"
    taken.add(key)
    return name


def _named(predictor: Predictor, matrices: dict[str, np.ndarray]) -> list[tuple[str, object]]:
    """Each column of the results with its name, as `normnet predict` would write it."""
    named: list[tuple[str, object]] = []
    for name, entries in matrices.items():
        names = _numbered(name, entries.shape[1])
        if predictor.classes is not None and name != "prediction":
            stem = "probability" if name == "probabilities" else "in_set"
            names = [f"{stem}_{label}" for label in class_labels(predictor.classes).tolist()]
        named += zip(names, entries[0], strict=True)
    return named


def _query(
    ops: SqlOps, results: dict[str, Expression | str], table: str, categories: list[Category], prefix: str
) -> str:
    engine = ops.dialect
    joined = {category: definition for category in categories if (definition := category.table())}
    _check_limit(engine, len(joined), engine.max_joins, "joins for its categories")
    roots = list(results.values())
    if joined:  # a join may reorder the rows
        roots += [ops.expression("ROW_NUMBER() OVER ()", is_column=True)]
    steps, texts = _steps(list(ops.expressions.values()), roots)
    _check_limit(engine, len(steps), _MOST_STEPS, "steps")
    definitions, source = list(joined.values()), f"{table} AS {SOURCE}"
    for k, columns in enumerate(steps):
        _check_limit(engine, len(columns), engine.max_columns, "values in one step")
        if k == 1:
            source += "".join(f"\n  LEFT JOIN {x.name} ON {x.name}.label = {texts[x.label]}" for x in joined)
        select = ",\n    ".join(columns or ["1 AS one"])
        ending = f"FROM {source} {engine.barrier}".rstrip()
        definitions.append(f"{prefix}{k} AS (\n  SELECT\n    {select}\n  {ending}\n)")
        source = f"{prefix}{k}"
    _check_limit(engine, len(results), engine.max_columns, "columns of results")
    select = ",\n  ".join(f"{texts.get(x, x)} AS {engine.identifier(name)}" for name, x in results.items())
    # Qualified, since a kept column could have the same name.
    order = f"\nORDER BY {source}.{texts[roots[-1]]}" if joined else ""
    return "WITH " + ",\n".join(definitions) + f"\nSELECT\n  {select}\nFROM {source}{order}"


def _steps(
    expressions: list[Expression], roots: list[Expression | str]
) -> tuple[list[list[str]], dict[Expression | str, str]]:
    """The select list of each step, and the SQL by which a later step refers to each expression."""
    uses = Counter(roots)
    for x in reversed(expressions):
        if uses[x]:
            for k, argument in _inner(x):
                uses[argument] += x.template.count(f"{{{k}}}")
    needed = [x for x in expressions if uses[x]]
    named, depth = set[Expression](), dict[Expression, int]()
    for x in needed:
        inside = max((depth[argument] for _, argument in _inner(x) if argument not in named), default=0)
        depth[x] = inside + (x.template.count("CASE").bit_length() or 1)  # many CASEs form a balanced tree
        if x.is_column or uses[x] > 1 or depth[x] >= _MOST_NESTED:
            named.add(x)

    # A named expression is computed in the first step that can, and any other in its one user's step.
    step: dict[Expression, int] = {}
    for x in needed:
        step[x] = max((step[argument] + (argument in named) for _, argument in _inner(x)), default=0)
    n_steps = 1 + max((step[x] for x in named), default=0)
    last_use = {x: n_steps for x in roots if isinstance(x, Expression)}
    for x in reversed(needed):
        for _, argument in _inner(x):
            last_use[argument] = max(last_use.get(argument, 0), step[x] if x in named else last_use[x])

    steps: list[list[str]] = [[] for _ in range(n_steps)]
    texts: dict[Expression | str, str] = {}
    for number, x in enumerate(needed):
        texts[x] = x.template.format(*(a if isinstance(a, str) else texts[a] for a in x.arguments))
        if x in named:
            steps[step[x]].append(f"{texts[x]} AS v{number}")
            texts[x] = f"v{number}"
            for later in steps[step[x] + 1 : last_use[x]]:
                later.append(texts[x])
    return steps, texts


def _inner(x: Expression) -> list[tuple[int, Expression]]:
    return [(k, argument) for k, argument in enumerate(x.arguments) if isinstance(argument, Expression)]


def _check_limit(engine: Dialect, needed: int, limit: float, what: str) -> None:
    if needed > limit:
        raise ValueError(
            f"this model needs {needed:,} {what}, but {engine.name} allows {limit:,}; "
            "fit a smaller one with max_weights"
        )
