"""Faults that a clip's measures show."""

from collections.abc import Iterator

from wavefeed.stores.cancelling import CANCELLING
from wavefeed.tools.audit.listening import ClipFacts

_SILENT_DBFS, _QUIET_LUFS, _FULL_SCALE_DBFS = -80, -45, -0.1
_CLIPPED_SHARE, _SILENT_SHARE, _DC = 1e-3, 0.8, 0.01
_UPSAMPLED_SHARE = 0.56  # Of the band. Doubling the rate leaves half, and the filter's slope.
_LEAST_BAND_HZ = 2500  # Less is a low sound, and no low rate.
_SAME_CHANNELS = 0.99999


def is_silent(heard: ClipFacts) -> bool:
    return heard.measures is not None and heard.measures.peak_dbfs < _SILENT_DBFS


def faults_of_sound(heard: ClipFacts, rate: int, *, is_stem: bool) -> Iterator[tuple[str, str]]:
    """Each warning's kind and cause. A stem may well be quiet, sparse, dull or mono."""
    if (measures := heard.measures) is None:
        return
    if is_silent(heard):
        yield "silent", "is silent throughout. Check the recording."
        return
    if measures.clipped_share > _CLIPPED_SHARE and measures.peak_dbfs > _FULL_SCALE_DBFS:
        yield "clipped", f"is clipped in {measures.clipped_share:.1%} of its samples."
    elif measures.clipped_share > _CLIPPED_SHARE:
        yield "once_clipped", f"has {measures.clipped_share:.1%} of its samples stuck at {measures.peak_dbfs:.1f} dBFS."
    if abs(measures.dc) > _DC:
        yield "dc", f"has an offset of {measures.dc:+.3f}. A highpass removes it."
    if heard.cancels:
        yield "cancelling_channels", CANCELLING
    if is_stem:
        return
    if heard.dead_channel is not None:
        yield "dead_channel", f"has nothing in channel {heard.dead_channel}. Pick another with `audio_channel`."
    elif (measures.channel_correlation or 0) > _SAME_CHANNELS:
        yield "duplicated_channels", "has the same sound in both channels."
    if measures.lufs < _QUIET_LUFS:
        yield "quiet", f"is very quiet, at {measures.lufs:.0f} LUFS."
    elif measures.silent_share > _SILENT_SHARE:
        yield "mostly_silent", f"is silent for {measures.silent_share:.0%} of its time."
    if _LEAST_BAND_HZ < measures.bandwidth_hz < _UPSAMPLED_SHARE * rate / 2:
        yield "upsampled", f"has nothing above {measures.bandwidth_hz:.0f} Hz, although its rate is {rate} Hz."
