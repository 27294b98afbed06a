"""Files whose columns have names and types of their own: Parquet, SPSS, Stata and SAS."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from normnet.cli.files.header import Header
from normnet.cli.files.rows import Note
from normnet.cli.files.sheet import Arrays, Sheet
from normnet.cli.files.statistical import StatisticalFile
from normnet.cli.options import FileOptions
from normnet.model import cells
from normnet.model.typer.spellings import tidy
from normnet.wording import listed


class _TypedSheet(Sheet):
    def __init__(self, stored: list[str], options: FileOptions, note: Note, block_size: int) -> None:
        self._stored, self._skip, self._block_size = stored, options.skip_rows, block_size
        super().__init__(Header([tidy(name) for name in stored]), note)
        if self.repeated:
            raise ValueError(f"its columns' names must differ, but {listed(self.repeated)} is repeated")

    @abstractmethod
    def _batches(self, stored: list[str], size: int) -> Iterator[pa.RecordBatch]: ...

    def _arrays(self, names: Sequence[str], levels: Collection[str]) -> Iterator[Arrays]:
        stored = [self._stored[self.places[name]] for name in names]
        n_read, size = 0, max(self._block_size // (8 * len(names) + 8), 1)
        for batch in self._batches(stored or self._stored[:1], size):
            rows = np.arange(n_read + 1, (n_read := n_read + len(batch)) + 1)
            kept = ~np.isin(rows, self._skip)
            batch = batch if kept.all() else _without(batch, np.flatnonzero(~kept).tolist())
            if len(batch):
                yield rows[kept], {name: batch[key] for name, key in zip(names, stored, strict=True)}


class ParquetSheet(_TypedSheet):
    def __init__(self, path: Path, options: FileOptions, note: Note, block_size: int) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        super().__init__(self._file.schema_arrow.names, options, note, block_size)

    def may_hold_dates(self, name: str) -> bool:
        return not pa.types.is_nested(self._file.schema_arrow.types[self.places[name]])

    def _batches(self, stored: list[str], size: int) -> Iterator[pa.RecordBatch]:
        return self._file.iter_batches(size, columns=stored, use_threads=False)


class StatisticalSheet(_TypedSheet):
    def __init__(self, file: StatisticalFile, options: FileOptions, note: Note, block_size: int) -> None:
        super().__init__(file.names, options, note, block_size)
        self._file, self.ordinal = file, set(map(tidy, file.ordinal))
        for name, labels in file.value_labels.items():
            self.value_labels[tidy(name)] = {str(cells.label(code)): x for code, x in labels.items() if x}
        for name, gaps in file.gaps.items():
            codes, named = {str(cells.label(x)) for x in gaps}, self.value_labels.get(tidy(name), {})
            words = set(named.values()) - {x for code, x in named.items() if code not in codes}
            self.gaps[tidy(name)] = tuple(sorted(codes | words))

    def _batches(self, stored: list[str], size: int) -> Iterator[pa.RecordBatch]:
        whole = self._file.columns(stored)  # to read a part, the library would go through all before it
        return (whole.slice(start, size) for start in range(0, len(whole), size))


def _without(batch: pa.RecordBatch, rows: list[int]) -> pa.RecordBatch:
    """The batch without these rows. Arrow's own filter does not take string views."""
    ends = zip([-1, *rows], [*rows, len(batch)], strict=True)
    return pa.concat_batches([batch[before + 1 : after] for before, after in ends])
