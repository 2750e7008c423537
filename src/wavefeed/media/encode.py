"""Writing FLAC and Ogg Opus files in memory. The same samples give the same bytes."""

import io
from typing import Any

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from wavefeed.arrays import Floats


def is_flac_rate(rate: int) -> bool:
    """Whether the header of a FLAC frame can state it."""
    return rate <= 65535 or (rate <= 655350 and rate % 10 == 0)


def flac_file(samples: NDArray[Any], rate: int) -> bytes:
    """Up to 8 channels × frames: 16 bits from int16, and the upper 24 from int32."""
    file = io.BytesIO()
    soundfile.write(file, samples.T, rate, "PCM_16" if samples.dtype == np.int16 else "PCM_24", format="FLAC")
    return file.getvalue()


def opus_file(samples: Floats, rate: int, bitrate: int, *, speech_mode: bool) -> bytes:
    """One or two channels × frames, at one of Opus's rates. The file tells decoders what delay and padding to drop.

    Without `speech_mode` the encoder uses only CELT, its transform coder, and never SILK, its predictor for speech.
    """
    file = io.BytesIO()
    layout = "mono" if len(samples) == 1 else "stereo"
    # Without bitexact, and always with libsndfile, the stream gets a random serial number.
    with av.open(file, "w", format="ogg", container_options={"fflags": "+bitexact"}) as container:
        stream: Any = container.add_stream("libopus", rate, layout=layout, format="flt", bit_rate=bitrate)
        stream.codec_context.options = {"application": "audio" if speech_mode else "lowdelay"}
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T).reshape(1, -1), "flt", layout)
        frame.rate = rate
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
