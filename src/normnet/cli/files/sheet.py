"""A table in a file, whose columns are found by name and read a block of rows at a time."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from normnet.cli.files.header import Header
from normnet.cli.files.rows import Note
from normnet.cli.files.strays import Strays
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import fold
from normnet.wording import listed, nearest

_ROW_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")


Arrays = tuple[np.ndarray, dict[str, pa.Array]]


class Block(NamedTuple):
    rows: np.ndarray  # each row's number in the file, from 1
    cells: dict[str, Source]  # by column name
    arrays: dict[str, pa.Array]  # the same cells as the file has them: text, or Parquet's own types

    @classmethod
    def of(cls, rows: np.ndarray, arrays: dict[str, pa.Array]) -> "Block":
        return cls(rows, {name: Source.of(name, array) for name, array in arrays.items()}, arrays)


class Sheet(ABC):
    """A table in a file. Its rows can be read once."""

    separator: str | None = None

    def __init__(self, header: Header, note: Note) -> None:
        self.note = note
        self.strays = Strays()  # whoever reads the rows must check these
        self.value_labels: dict[str, dict[str, str]] = {}  # by column: what each code, in text, means
        self.gaps: dict[str, tuple[str, ...]] = {}  # by column: the codes and labels declared to be missing
        self.ordinal: set[str] = set()  # the columns whose codes the file says are in order
        self.places: dict[str, int] = {}
        self.repeated = [name for name, count in Counter(header.names).items() if name and count > 1]
        for place, name in enumerate(header.names):
            if name := name or ("" if place else "Unnamed: 0"):
                self.places[f"{name} (column {place + 1})" if name in self.places else name] = place
        self._aliases = header.aliases
        self._unused = set(filter(_ROW_INDEX.fullmatch, self.places))
        if self.repeated:
            note(f"Names are repeated, so later ones get their column's number: {listed(self.repeated)}.")

    @property
    def names(self) -> list[str]:
        """The names of the data's columns, without row names or empty columns, which `find` still finds."""
        return [name for name in self.places if name not in self._unused]

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        found: dict[str, str] = {}
        others = [
            (x, name) for name, j in self.places.items() if self._aliases for x in self._aliases[j] if x
        ]
        for pairs in (others, [(name, name) for name in self.places]):  # a column's own name comes first
            spelt = {(fold(alias), name) for alias, name in pairs}
            counts = Counter(key for key, _ in spelt)
            found |= {key: name for key, name in spelt if counts[key] == 1}
        return found

    def match(self, name: str) -> str | None:
        """The file's spelling of a column's name, whatever the letter case and spacing."""
        return name if name in self.places else self._by_folded_name.get(fold(name))

    def find(self, name: str) -> str:
        found = self.match(name)
        if found is not None:
            return found
        if len(self.names) == 1:
            hint = f"; its only column is {self.names[0][:80]!r}, so --separator may be needed"
        elif self.names and all(re.fullmatch(r"[-+.,\de]+", known) for known in self.names):
            hint = "; its first row holds numbers where the names of the columns should be"
        else:
            hint = nearest(name, self.names)
        raise ValueError(f"it has no column {name!r}{hint}")

    def find_all(self, given: Sequence[str]) -> list[str]:
        """The columns that a repeatable option names, each alone or in a list with commas."""
        return [
            self.find(name)
            for entry in given
            for name in ([entry] if self.match(entry) else entry.split(","))
        ]

    @abstractmethod
    def _arrays(self, names: Sequence[str], levels: Collection[str]) -> Iterator[Arrays]: ...

    def blocks(self, names: Sequence[str], levels: Collection[str] = ()) -> Iterator[Block]:
        """Yield the named columns, in blocks of at least one row.

        A row whose label is among `levels` is data, even if it looks like a total, such as "Average".
        """
        return (Block.of(*block) for block in self._arrays(names, levels))

    def may_hold_dates(self, name: str) -> bool:
        return True

    def whole(self, names: Sequence[str]) -> Block:
        """The named columns in one block."""
        blocks = list(self._arrays(names, ()))
        if not blocks:
            self.strays.check()
            raise ValueError("it has no rows below the names of its columns")
        arrays = {name: pa.concat_arrays([cells.pop(name) for _, cells in blocks]) for name in names}
        return Block.of(np.concatenate([rows for rows, _ in blocks]), arrays)
