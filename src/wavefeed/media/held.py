"""Audio files that are values of a table in memory, or of an Arrow file that is mapped."""

import io
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from wavefeed.media.info import BadMediaError
from wavefeed.system.seekable import Seekable


@dataclass(frozen=True, eq=False, slots=True)
class Held:
    """It opens as the file in `values[row]`: bytes, a struct with `bytes`, or one of `array` and `sampling_rate`.

    Attributes:
        values: An Arrow array, or the Python objects of a pandas column.
        number: Its row in the whole table.
        origin: The part of that table that has the row's other columns, and the row's number there.
    """

    values: Any
    row: int
    number: int
    origin: tuple[pa.Table, int] | None = None

    def __call__(self) -> BinaryIO:
        value = self.values[self.row]
        if isinstance(value, Mapping) and (samples := _field(value, "array")) is not None:
            return io.BufferedReader(_FloatWav(samples, _field(value, "sampling_rate")))
        content = _field(value, "bytes") if isinstance(value, Mapping) else value
        if not isinstance(
            content := content.as_buffer() if isinstance(content, pa.Scalar) else content, bytes | pa.Buffer
        ):
            raise BadMediaError("holds no audio. Give the row bytes or a path.")
        reader: BinaryIO = pa.BufferReader(content)
        return reader

    def __repr__(self) -> str:
        return f"row {self.number}"  # The cache of headers knows it by this.

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled, a slice of an Arrow array would take all its neighbours along."""
        value = self.values[self.row]
        return Held, ([value.as_py() if isinstance(value, pa.Scalar) else value], 0, self.number)

    def beside(self, column: str) -> "Held | None":
        """The audio in another column of its row."""
        if self.origin is None or column not in self.origin[0].column_names:
            return None
        return Held(self.origin[0][column], self.origin[1], self.number)

    def path(self) -> str | None:
        """The struct's own: the file that its samples came from, or are still in."""
        value = self.values[self.row]
        return None if not isinstance(value, Mapping) or (path := _field(value, "path")) is None else str(path)

    def named_path(self) -> str | None:
        """The file that a row without samples of its own points to."""
        value = self.values[self.row]
        has_samples = isinstance(value, Mapping) and any(_field(value, name) is not None for name in ("bytes", "array"))
        return None if has_samples else self.path()


def _field(value: Mapping[str, Any], name: str) -> Any:
    found = value.get(name)
    return None if isinstance(found, pa.Scalar) and not found.is_valid else found


class _FloatWav(Seekable):
    """Samples as a WAV file, of which only the part that is read is made. Channels come first, as in Hugging Face."""

    def __init__(self, samples: Any, rate: Any) -> None:
        if isinstance(samples, pa.Scalar):
            is_nested = pa.types.is_nested(samples.values.type)
            self._lines = [np.asarray(each.values) for each in (samples.values if is_nested else [samples])]
        else:
            self._lines = list(np.atleast_2d(samples))
        rate = rate.as_py() if isinstance(rate, pa.Scalar) else rate
        channels = len(self._lines)
        lengths = {len(line) for line in self._lines if line.dtype.kind == "f"}
        if (
            not rate
            or len(lengths) != 1
            or not channels <= max(8, *lengths)
            or 4 * channels * max(lengths) >= 2**32 - 44
        ):
            raise BadMediaError("needs a sampling_rate, and under 4 GB of floats, as samples or channels × samples.")
        self._frame_bytes, size = 4 * channels, 4 * channels * max(lengths)
        form = (16, 3, channels, int(rate), int(rate) * self._frame_bytes, self._frame_bytes, 32)
        self._head = struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVEfmt ", *form, b"data", size)
        self._size = len(self._head) + size

    def readinto(self, buffer: Any) -> int:
        first, skipped = divmod(self._position - len(self._head), self._frame_bytes)
        if first < 0:
            content = self._head[self._position :][: len(buffer)]
        else:
            frames = [line[first : first + len(buffer) // self._frame_bytes + 2] for line in self._lines]
            content = np.stack(frames, axis=1, dtype="<f4").tobytes()[skipped : skipped + len(buffer)]
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
