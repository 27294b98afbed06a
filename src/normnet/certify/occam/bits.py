"""An adaptive arithmetic coder. Different messages get disjoint intervals, so the code is prefix-free.

Each named context estimates its probabilities from the symbols so far (the Krichevsky-Trofimov rule), so the
code needs no table of frequencies. An integer is written as its bit length, in unary, and then its bits.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import lgamma, log, log2, pi
from typing import Any

import numpy as np

_PRECISION = 128  # bits of the interval's width; symbols may have up to 2^64 values


class _Coder:
    """The state that the writer and the reader share: the interval's width, and each context's counts."""

    def __init__(self) -> None:
        self._width = 1 << _PRECISION
        self._seen: defaultdict[Hashable, list[int]] = defaultdict(lambda: [0, 0])

    def _odds(self, context: Hashable) -> tuple[int, int]:
        """Return the weight of "no" in this context, and the total weight."""
        no, yes = self._seen[context]
        return 2 * no + 1, 2 * (no + yes) + 2

    def _narrow(self, size: int, total: int) -> int:
        """Shrink the interval to size / total of its width, rescale it, and return the shift in bits."""
        self._width = self._width // total * size
        shift = max(0, _PRECISION - self._width.bit_length())
        self._width <<= shift
        return shift


class Writer(_Coder):
    """Encodes a sequence of symbols. `finish` returns their code word."""

    def __init__(self) -> None:
        super().__init__()
        self._low, self._length = 0, _PRECISION

    def _put(self, start: int, size: int, total: int) -> None:
        self._low += self._width // total * start
        shift = self._narrow(size, total)
        self._low <<= shift
        self._length += shift

    def _either(self, yes: bool, no: int, total: int) -> None:
        self._put(*((no, total - no) if yes else (0, no)), total)

    def uniform(self, value: int, total: int) -> None:
        """Write one of `total` equally likely values."""
        self._put(value, 1, total)

    def flag(self, value: bool, context: Hashable) -> None:
        """Write a boolean, at the probability that its context has learnt."""
        self._either(value, *self._odds(context))
        self._seen[context][bool(value)] += 1

    def _bit_length(self, length: int, context: Hashable) -> None:
        for k in range(length + 1):
            self.flag(k < length, (context, k))

    def natural(self, value: int, context: Hashable) -> None:
        """Write an integer that is at least 0."""
        length = (value + 1).bit_length() - 1
        self._bit_length(length, context)
        self.uniform(value + 1 - (1 << length), 1 << length)

    def integer(self, value: int, context: Hashable) -> None:
        """Write an integer of either sign."""
        length = abs(value).bit_length()
        self._bit_length(length, context)
        # The leading bit is always 1, so its place carries the sign.
        self.uniform(abs(value) - (value < 0) * (1 << length >> 1), 1 << length)

    def integers(self, values: np.ndarray, context: Hashable) -> None:
        for value in values.ravel().tolist():
            self.integer(value, context)

    def subset(self, members: Sequence[int], total: int) -> None:
        """Write a sorted subset of range(total): its size, and then log2 binom(total, size) bits."""
        self.natural(len(members), "subset")
        chosen, left = set(members), len(members)
        for j in range(members[-1] + 1 if members else 0):
            self._either(j in chosen, total - j - left, total - j)
            left -= j in chosen

    def text(self, value: str) -> None:
        """Write a string: its length in UTF-8, and then 8 bits for each byte."""
        data = value.encode(errors="surrogatepass")
        self.natural(len(data), "text")
        for byte in data:
            self.uniform(byte, 256)

    def finish(self) -> np.ndarray:
        """Return the shortest bits whose every continuation lies in the interval."""
        spare = self._width.bit_length() - 1
        while ((start := -(-self._low >> spare)) + 1) << spare > self._low + self._width:
            spare -= 1
        digits = bin(start | 1 << (self._length - spare))[3:]
        return np.frombuffer(digits.encode(), np.uint8) - np.uint8(ord("0"))


class Tally(Writer):
    """Computes the length of `Writer`'s word to within 2 bits from counts alone, which is much faster."""

    def __init__(self) -> None:
        super().__init__()
        self._plain = 0.0

    def uniform(self, value: int, total: int) -> None:
        self._plain += log2(total)

    def flag(self, value: bool, context: Hashable) -> None:
        self._seen[context][bool(value)] += 1

    def integers(self, values: np.ndarray, context: Hashable) -> None:
        lengths = np.frexp(values.ravel())[1]
        self._plain += int(lengths.sum())
        longer = values.size
        for k, count in enumerate(np.bincount(lengths).tolist()):
            longer -= count
            self._seen[context, k][0] += count
            self._seen[context, k][1] += longer

    def subset(self, members: Sequence[int], total: int) -> None:
        k = len(members)
        self.natural(k, "subset")
        self._plain += (lgamma(total + 1) - lgamma(k + 1) - lgamma(total - k + 1)) / log(2)

    @property
    def bits(self) -> float:
        counts = self._seen.values()
        nats = sum(
            lgamma(no + yes + 1) + log(pi) - lgamma(no + 0.5) - lgamma(yes + 0.5) for no, yes in counts
        )
        return self._plain + nats / log(2)


class Reader(_Coder):
    """Decodes a word, with a method for each of `Writer`'s. Any bits after the word are ignored."""

    def __init__(self, bits: Iterable[Any]) -> None:
        super().__init__()
        self._bits, self._offset, self._overrun = iter(bits), 0, 0
        self._pull(_PRECISION)

    def _pull(self, count: int) -> None:
        for _ in range(count):
            bit = next(self._bits, None)
            self._overrun += bit is None
            self._offset = self._offset << 1 | bool(bit)
        if self._overrun > _PRECISION:
            raise ValueError("the code word is cut short")

    def _peek(self, total: int) -> int:
        value = self._offset // (self._width // total)
        if value >= total:
            raise ValueError("these bits are not a code word")
        return value

    def _take(self, start: int, size: int, total: int) -> None:
        self._offset -= self._width // total * start
        self._pull(self._narrow(size, total))

    def _either(self, no: int, total: int) -> bool:
        yes = self._peek(total) >= no
        self._take(*((no, total - no) if yes else (0, no)), total)
        return yes

    def uniform(self, total: int) -> int:
        value = self._peek(total)
        self._take(value, 1, total)
        return value

    def flag(self, context: Hashable) -> bool:
        value = self._either(*self._odds(context))
        self._seen[context][value] += 1
        return value

    def _bit_length(self, context: Hashable) -> int:
        length = 0
        while self.flag((context, length)):
            length += 1
        return length

    def natural(self, context: Hashable) -> int:
        first = 1 << self._bit_length(context)
        return first + self.uniform(first) - 1

    def integer(self, context: Hashable) -> int:
        total = 1 << self._bit_length(context)
        value = self.uniform(total)
        return value if value >= total >> 1 else -(value + (total >> 1))

    def integers(self, shape: tuple[int, ...], context: Hashable) -> np.ndarray:
        return np.array([self.integer(context) for _ in np.ndindex(shape)], np.int64).reshape(shape)

    def subset(self, total: int) -> list[int]:
        size, members, j = self.natural("subset"), list[int](), 0
        if size > total:
            raise ValueError(f"the code word names {size} columns, but the table has {total}")
        while len(members) < size:
            if self._either(total - j - (size - len(members)), total - j):
                members.append(j)
            j += 1
        return members

    def text(self) -> str:
        return bytes(self.uniform(256) for _ in range(self.natural("text"))).decode(errors="surrogatepass")
