"""What is known of a file before it is decoded."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from wavefeed.errors import WavefeedError

Decoder = Literal["libsndfile", "ffmpeg", "numpy", "raw_opus", "hdf5", "midi", "note_lists", "joined", "gapped", "ogg"]
DECODERS: tuple[Decoder, ...] = get_args(Decoder)

HDF5_SCALE = 32767  # bytesep's full scale.


class MediaInfo(NamedTuple):
    """For stored features the rate is 0, and the channels are their bins. For notes both are 0."""

    rate: int
    channels: int
    frames: int
    decoder: Decoder


class BadMediaError(WavefeedError):
    """A file's content is unusable. The message gives cause and remedy; whoever catches it adds the place."""

    @classmethod
    def damaged(cls, detail: object) -> "BadMediaError":
        return cls(f"is damaged or in no known format ({str(detail).rstrip('.')}). Replace or convert the file.")

    @classmethod
    def gaps(cls, gaps: Mapping[int, int], rate: int, limit: str = "") -> "BadMediaError":
        """`gaps` has the samples that were lost, by the number of the sample that follows them."""
        return cls(
            f"is damaged: it has {len(gaps)} gap(s) of {sum(gaps.values()) / rate:.2f} s in all, the first at "
            f"{min(gaps) / rate:.2f} s.{limit} Replace it, or convert it to FLAC with ffmpeg. That closes the gaps, "
            "or with `-af aresample=async=1` fills them with silence."
        )

    @classmethod
    def changed(cls) -> "BadMediaError":
        return ChangedMediaError("has changed since the corpus was opened. Open the corpus again.")


class ChangedMediaError(BadMediaError):
    """A file differs from what its header said when the corpus was opened."""
