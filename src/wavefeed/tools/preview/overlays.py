"""Labels in time, drawn on a spectrogram and under it."""

from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.system.markup import tag
from wavefeed.tools.preview import figures

_MOST_MARKS = 600
_LANE_SHARE = 0.14  # Of the picture's height, for one line of labels.
_MOST_LANES = 7


class RowLabels(NamedTuple):
    """One row's events, and its rolls with their frames a second, by name."""

    events: dict[str, list[dict[str, Any]]]
    rolls: dict[str, tuple[Floats, float]]


def drawn_over(spectrogram: Element, overlay: RowLabels, seconds: float) -> list[Element]:
    """The full width stands for `seconds`. Notes stand at their pitch, and other events in lanes from the top."""
    marks: list[Element] = []
    lane_ends: list[float] = []
    for name, events in overlay.events.items():
        first_lane = len(lane_ends)
        for event in [each for each in events if each["start"] < seconds][:_MOST_MARKS]:
            left, width = event["start"] / seconds, (min(event["end"], seconds) - event["start"]) / seconds
            style, title = f"left:{left:.2%};width:{width:.2%};", f"{name}: {event['label']}"
            if "pitch" in event:
                style += f"bottom:{np.clip((event['pitch'] - 21) / 90, 0, 0.97):.1%}"
                marks.append(tag("span", class_="pitch", style=style, title=f"{title}, pitch {event['pitch']}"))
                continue
            free = (lane for lane in range(first_lane, len(lane_ends)) if lane_ends[lane] <= event["start"] + 1e-6)
            lane = next(free, len(lane_ends))
            lane_ends[lane : lane + 1] = [event["end"]]
            marks.append(
                tag("span", event["label"], style=f"{style}top:{lane % _MOST_LANES * _LANE_SHARE:.0%}", title=title)
            )
    pictures = [tag("div", spectrogram, *marks, class_="marked")]
    for name, (roll, rate) in overlay.rolls.items():
        shown = roll[:, : max(1, round(seconds * rate))]
        pictures.append(picture := figures.spectrogram(shown, 0, 1, min(1, shown.shape[1] / rate / seconds)))
        picture.attrib |= {"class": "roll", "alt": f"Roll of {name}", "title": f"Roll of {name}"}
    return pictures
