"""The units of a column's numbers, brought to one where they differ only in scale or spelling."""

import re

from normnet.model.typer.spellings import CLOCK, CURRENCY, SHORT_CLOCK

SCALED = "K, M or B"  # the unit of a column whose suffixes are thousands, millions and billions
MINUTES = "minutes:seconds"  # the unit of a column of race times, such as 56:10 and 1:08:10

Cell = tuple[float, str | None]  # a value and its unit, which is None if any unit would do
Conversions = dict[str | None, tuple[float, str]]  # by unit: a factor, and the unit that results

_SCALES = {"k": 1e3, "m": 1e6, "mn": 1e6, "mm": 1e6, "mio": 1e6, "b": 1e9, "bn": 1e9, "mrd": 1e9, "t": 1e12}
_SCALES |= {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, "lakh": 1e5, "crore": 1e7}
_SUFFIXED = re.compile(rf"({CURRENCY})?((?i:{'|'.join(_SCALES)}))\.? ?({CURRENCY})?")


def unify(read: list[Cell | None], known: str | None = None) -> list[Cell | None]:
    """A column's cells in one unit, as far as that is safe. `known` is the unit that it had before."""
    read = [(0.0, None) if cell == (0, "") else cell for cell in read]  # a bare zero suits any unit
    if all(cell is None or not cell[1] for cell in read):
        return read
    for rule in (_scales, _clocks, _spellings):
        values: dict[str, list[float]] = {}
        for value, unit in filter(None, read):
            if unit is not None:
                values.setdefault(unit, []).append(abs(value))
        if new := rule(values, known):
            read = [(x[0] * new[x[1]][0], new[x[1]][1]) if x and x[1] in new else x for x in read]
    return read


def _scales(values: dict[str, list[float]], known: str | None) -> Conversions:
    """Multiply K, M and B out, where they cannot be units such as kelvins or metres.

    That is so in words, beside a currency sign, where they are mixed, and where 1.2K follows on from 950.
    """
    found = {unit: match for unit in values if (match := _SUFFIXED.fullmatch(unit))}
    if not found or known in found or (known != SCALED and "mm" in found):
        return {}
    new: Conversions = {unit: (_SCALES[x[2].lower()], x[1] or x[3] or SCALED) for unit, x in found.items()}
    scales = {scale for scale, _ in new.values()}
    least = min(min(values[unit]) * new[unit][0] for unit in found)
    follows_on = least / 100 < max(values.get("", [0])) < min(scales)
    signs = {sign for _, sign in new.values()} - {SCALED}
    has_words = any(len(match[2]) > 3 for match in found.values())
    if not (known == SCALED or has_words or follows_on or signs or len(scales) > 1):
        return {}
    return new if signs else {**new, "": (1, SCALED)}


def _clocks(values: dict[str, list[float]], known: str | None) -> Conversions:
    """Read 56:10 as hours and minutes, unless its column also has three parts and it is no time of day."""
    is_long = max(values.get(SHORT_CLOCK, [0])) > 86400
    if known == MINUTES or (known is None and is_long and CLOCK in values):
        return {SHORT_CLOCK: (1 / 60, MINUTES), CLOCK: (1, MINUTES)}
    return {SHORT_CLOCK: (1, CLOCK)} if SHORT_CLOCK in values else {}


def _spellings(values: dict[str, list[float]], known: str | None) -> Conversions:
    """Join kg and Kg, year and years, and amounts with and without their currency sign."""
    usual = {_stem(unit): unit for unit in [*sorted(values), known or ""]}
    signs = [unit for unit in values if re.fullmatch(CURRENCY, unit)]
    if len(signs) == 1:
        usual[""] = signs[0]
    return {unit: (1, usual[_stem(unit)]) for unit in values if usual[_stem(unit)] != unit}


def _stem(unit: str) -> str:
    """What the spellings of a unit share. Case matters in symbols such as mW and MW, or Gb and GB."""
    if len(unit) > 2:
        unit = unit.removesuffix(".").removesuffix("s")
    is_symbol = len(unit) < 2 or (len(unit) < 5 and (unit[0] in "mM" or unit[1] in "bB"))
    return unit if is_symbol else unit.casefold()
