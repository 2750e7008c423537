"""The functions by which users make scenes."""

from collections.abc import Sequence
from typing import Any

from wavefeed.effects.chain import Specs
from wavefeed.effects.ranges import Range
from wavefeed.fields.audio import Audio, derived_audio
from wavefeed.fields.scenes.joined import Joined
from wavefeed.fields.scenes.mixed import Mixed, MixOptions
from wavefeed.fields.scenes.shoebox import RoomOptions, Shoebox

Drawable = float | str | Range


def mix(
    first: Audio,
    *others: Audio,
    snr: Drawable | None = None,
    count: int | str | Range = 1,
    place: str = "start",
    measure: str = "all",
    length: str = "first",
    master: Specs = None,
    recorded: Audio | None = None,
) -> Audio:
    """The sum of these sounds. `part` gives each of them back, as it is heard there.

    Args:
        snr: The power of `first` over that of each other part where it sounds, in dB. It is drawn for each.
        count: How many times each of `others` is taken, with new draws.
        place: Where a shorter part lies: at the `start`, or anywhere at `random`.
        measure: Whether `snr` counts `all` samples, or leaves out the pauses and so counts only `active` sound.
        length: As long as the `first`, or as the `longest`.
        master: Effects that find gains for the sum. Every part gets them too, so that the sum holds.
        recorded: A recording of the mixture, to take the sum's place.
    """
    seconds = {getattr(part, "_seconds", None) for part in ([first] if length == "first" else [first, *others])}
    common_seconds = seconds.pop() if len(seconds) == 1 else None
    options = MixOptions(snr, count, place, measure, length, master)
    return derived_audio(Mixed, common_seconds, options, recorded, first, *others)


def concat(first: Audio, *others: Audio, seconds: float, gap: Drawable = 0) -> Audio:
    """`first`, and then new draws of `others`, picked at random, for as long as they fit whole.

    Args:
        seconds: What they must fit in. Rows are filled up to it, and their lengths end with their last clip.
        gap: The seconds from each clip's end to the next one's start. Below 0, they overlap.
    """
    return derived_audio(Joined, None, seconds, gap, first, *others)


def shoebox(
    size: Sequence[Drawable] = ("3..10", "3..8", "2.5..4"),
    absorption: Drawable = "0.2..0.6",
    *,
    microphones: Any = ((0, 0, 0),),
    position: Sequence[Drawable] | None = None,
    source: Sequence[Drawable] | None = None,
    rate: int | None = None,
    like: Audio | None = None,
) -> Audio:
    """The response of a simulated rectangular room, for `Audio.convolve`. All places are x, y and z in metres.

    Args:
        size: Its sides.
        absorption: The share of the energy that a wall takes.
        microphones: Each one's offset from `position`. Each gives a channel.
        position: Of the microphones. By default it is anywhere that is half a metre from the walls.
        source: Likewise.
        rate: By default the task's.
        like: Another shoebox. This one is then the same room with the same microphones, but its own `source`.
    """
    return derived_audio(Shoebox, None, RoomOptions(size, absorption, microphones, position, source, rate), anchor=like)
