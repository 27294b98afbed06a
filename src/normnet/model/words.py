"""Splitting text into words, and finding which cells of a column hold which words."""

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count, groupby, pairwise
from typing import NamedTuple, Self
from unicodedata import category, normalize

import numpy as np

from normnet.model.typer.column import Column
from normnet.model.typer.labels import TYPOGRAPHY, label_of
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import GAPS

_ASCII_WORD = re.compile(r"[a-z0-9]+|[^\s_]")
# Thai, Lao, Burmese, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# Joiners and emoji selectors only change how text is drawn. Folding a Turkish capital I leaves a dot.
_IGNORED = re.compile("[\u200c\u200d\ufe0e\ufe0f]|(?<=i)\u0307")


def split(text: str) -> list[str]:
    """The words of a text, in lower case. Each punctuation mark, symbol or emoji is a word too.

    In a script without spaces, the words are its characters and their neighbouring pairs.

    >>> split("Café_BAR, 東京!")
    ['café', 'bar', ',', '東', '京', '東京', '!']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = _IGNORED.sub("", normalize("NFKC", text.translate(TYPOGRAPHY)).casefold())
    word, character = _patterns()
    words = []
    for unspaced, other in word.findall(normalize("NFKC", folded)):
        if other:
            words.append(other)
        else:
            characters = character.findall(unspaced)
            words += [*characters, *map("".join, pairwise(characters))]
    return words


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The patterns of a word and of a character. To `re`, a vowel sign or other mark is not a letter."""
    runs = groupby(map(chr, range(0x20000)), lambda x: category(x)[0] == "M")
    marks = "".join(f"{min(run := list(found))}-{max(run)}" for is_mark, found in runs if is_mark)
    letter = rf"[^\W_{_UNSPACED}]"
    word = rf"((?:(?=\w)[{_UNSPACED}][{marks}]*)+)|((?:{letter}+[{marks}]*)+|[^\s_])"
    return re.compile(word), re.compile(f".[{marks}]*")


class Occurrences(NamedTuple):
    """A column's words. Its different cell i holds the words numbered `words[starts[i] : starts[i + 1]]`."""

    numbers: dict[str, int]
    words: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, source: Source, gaps: Sequence[str]) -> Self:
        """Split each different cell once, however often this is called. A gap has no words."""
        if (cls, gaps) not in source.parsed:
            numbers: defaultdict[str, int] = defaultdict(count().__next__)
            words, starts, blanks = array("i"), [0], {*GAPS, *gaps}
            for text in map(label_of, source.distinct[0]):
                if text.strip() not in blanks:
                    words.extend({numbers[word] for word in split(text)})
                starts.append(len(words))
            source.parsed[cls, gaps] = cls(dict(numbers), np.array(words, np.int32), np.array(starts))
        return source.parsed[cls, gaps]


def has_words(source: Source, columns: Sequence[Column]) -> np.ndarray:
    """Flags (columns, rows) for whether each of the source's cells holds each column's word."""
    numbers, words, starts = Occurrences.of(source, columns[0].gaps)
    place = np.full(len(numbers) + 1, len(columns), np.int32)  # other words share a spare row
    place[[numbers.get(column.word, -1) for column in columns]] = np.arange(len(columns))
    flags = np.zeros((len(columns) + 1, len(starts) - 1), bool)
    flags[place[words], np.repeat(np.arange(len(starts) - 1), np.diff(starts))] = True
    return flags[:-1].take(source.distinct[1], axis=1)
