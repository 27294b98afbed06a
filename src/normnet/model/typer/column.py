"""What a model remembers of how to read one column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from normnet.model.typer.labels import Matcher


@dataclass(frozen=True)
class Column:
    """An input column: its name, its place in the training table, and how its cells become numbers.

    A number is itself (a boolean is 0 or 1, a duration its seconds), a date is its seconds since 1970 in UTC,
    and a category is its index in `levels`, or -1 if it is not there. A missing cell is NaN.

    A column with a `word` is derived from the text column `parent`, and shares its position. It is the number
    1 where the text holds the word, and else 0.

    Attributes
    ----------
    name : str
    position : int
    kind : {"number", "category", "date"}
    levels : tuple of str
        A category's labels, each in its commonest spelling in training.
    convention : {"", ".", ",", "dmy", "mdy", "m.d.y", "ymd"}
        The decimal mark, or the order of day and month, if the training text showed it.
    unit : str or None
        The sign or unit that the training numbers had, such as "$". None accepts any.
    zoned : bool or None
        Whether the training times had a time zone. None accepts both, and counts unzoned times as UTC.
    gaps : tuple of str
        More words or numbers that mean a gap, such as "-999".
    word, parent : str
        The word, and the name of the column that it is looked for in. Both are empty for any other column.
    spellings : tuple of str
        The other ways in which training wrote a level or a gap, or the patterns of its numbers or dates, such
        as "$(#)". Only exports need them.
    ordered : bool
        Whether a category's levels run from low to high, as an ordered type's do, or no and yes.

    Examples
    --------
    >>> Column("town", 0, "category", ("Leeds", "York")).matcher.codes(["YORK ", "Hull", None]).tolist()
    [1.0, -1.0, nan]
    """

    name: str
    position: int
    kind: Literal["number", "category", "date"] = "number"
    levels: tuple[str, ...] = ()
    convention: str = ""
    unit: str | None = None
    zoned: bool | None = None
    gaps: tuple[str, ...] = ()
    word: str = ""
    parent: str = ""
    spellings: tuple[str, ...] = ()
    ordered: bool = False

    def __hash__(self) -> int:
        return hash((self.name, self.position))  # there may be 100,000 levels

    @property
    def header(self) -> str:
        """The name of the table's column that this one is read from."""
        return self.parent or self.name

    def for_word(self, word: str) -> "Column":
        """The column that tells whether this one's text holds the word."""
        return Column(f"{self.name} has {word!r}", self.position, gaps=self.gaps, word=word, parent=self.name)

    @cached_property
    def matcher(self) -> Matcher:
        """Finds cells among the levels."""
        return Matcher(self.levels, self.gaps)
