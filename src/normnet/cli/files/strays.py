"""The rows of a file that cannot be read, gathered so that one error names them all."""

from collections.abc import Iterable

from normnet.cli.terminal import option

_DESCRIBED, _WORDS, _ROWS = 4, 20, 1000  # the most that one message shows of each


class Strays:
    def __init__(self) -> None:
        self.count = 0
        self._causes: dict[str, tuple[int, str]] = {}  # by column: the first stray row, and what is wrong
        self._rows: set[int] = set()
        self._words: dict[str, None] = {}
        self._columns: dict[str, None] = {}

    def add(self, column: str, rows: list[int], cause: str) -> None:
        """Record rows, by their numbers in the file, and what is wrong with the first of them."""
        self._causes.setdefault(column, (rows[0], cause))
        self._rows.update(rows[: _ROWS + 1] if len(self._rows) <= _ROWS else ())
        self.count += len(rows)

    def suggest(self, words: Iterable[str], column: str | None) -> None:
        """Record cells that may mean a gap, and a column that may hold labels."""
        if len(self._words) <= _WORDS:
            self._words.update(dict.fromkeys(words))
        if column is not None:
            self._columns[column] = None

    def check(self) -> None:
        """Raise a ValueError that names every stray row, if there is one, with the options to paste."""
        if not self.count:
            return
        parts = [cause for _, cause in sorted(self._causes.values())[:_DESCRIBED]]
        if 0 < len(self._words) <= _WORDS:
            parts.append(f"{option('--missing', self._words)} reads such cells as gaps")
        rows = sorted(self._rows)
        if len(rows) > _ROWS:
            parts.append(f"over {_ROWS:,} rows are like that")
        else:
            which = "the row" if len(rows) == 1 else f"all {len(rows):,} stray rows"
            parts.append(f"{option('--skip-row', map(str, rows))} leaves {which} out")
        if 0 < len(self._columns) <= _DESCRIBED:
            parts.append(f"{option('--category', self._columns)} reads the cells as labels")
        raise ValueError("; ".join(parts))
