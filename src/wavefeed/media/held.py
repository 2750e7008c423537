"""Audio files that are values of a table in memory, or of an Arrow file that is mapped."""

import io
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import soundfile

from wavefeed.media.info import BadMediaError


class Held(NamedTuple):
    """It opens as the file in `values[row]`: bytes, a struct with `bytes`, or one of `array` and `sampling_rate`.

    Attributes:
        values: An Arrow array, or the Python objects of a pandas column.
        number: Its row in the whole table.
    """

    values: Any
    row: int
    number: int

    def __call__(self) -> BinaryIO:
        if (content := _content(self.values[self.row])) is None:
            raise BadMediaError("holds no audio. Give the row bytes or a path.")
        reader: BinaryIO = pa.BufferReader(content)
        return reader

    def __repr__(self) -> str:
        return f"row {self.number}"  # The cache of headers knows it by this.

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled, a slice of an Arrow array would take all its neighbours along."""
        value = self.values[self.row]
        return Held, ([value.as_py() if isinstance(value, pa.Scalar) else value], 0, self.number)

    def named_path(self) -> str | None:
        """The file that a row without samples of its own points to."""
        value = self.values[self.row]
        if not isinstance(value, Mapping) or any(_field(value, name) is not None for name in ("bytes", "array")):
            return None
        return None if (path := _field(value, "path")) is None else str(path)


def _field(value: Mapping[str, Any], name: str) -> Any:
    found = value.get(name)
    return None if isinstance(found, pa.Scalar) and not found.is_valid else found


def _content(value: Any) -> Any:
    if isinstance(value, pa.Scalar) and not value.is_valid:
        return None
    if not isinstance(value, Mapping):
        return value.as_buffer() if isinstance(value, pa.Scalar) else value if isinstance(value, bytes) else None
    samples, rate = _field(value, "array"), _field(value, "sampling_rate")
    return _content(_field(value, "bytes")) if samples is None else _as_wav(samples, rate)


def _as_wav(samples: Any, rate: Any) -> Any:
    """Several channels come first, as Hugging Face keeps them."""
    if isinstance(samples, pa.Scalar):
        samples = samples.as_py() if pa.types.is_nested(samples.values.type) else samples.values
    samples, rate = np.asarray(samples), rate.as_py() if isinstance(rate, pa.Scalar) else rate
    if not rate or samples.dtype.kind != "f" or (samples.ndim > 1 and len(samples) > samples.shape[1]):
        raise BadMediaError("needs a sampling_rate, and an array of floats, as samples or channels × samples.")
    soundfile.write(wav := io.BytesIO(), samples.T.astype(np.float32), int(rate), "FLOAT", format="WAV")
    return wav.getbuffer()
