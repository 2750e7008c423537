"""The `start` and `end` of audio that a table embeds. They usually describe a cut that was already made."""

from typing import Any

from numpy.typing import NDArray

from wavefeed.corpus.parsing.delimited import seconds_in
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import WavefeedError, argument
from wavefeed.media.held import Held
from wavefeed.media.parquet import Cell
from wavefeed.stores.tables.values import value_at

_SLACK_SECONDS = 0.5


def refuse_uncut_clips(source: Source, listing: Listing, headers: NDArray[Any]) -> None:
    """If most rows' times mark only a part of their clip, their text may well belong to that part alone."""
    if not len(listing) or "_content" not in listing.hints or not {"start", "end"} <= listing.columns.keys():
        return
    if not isinstance(value_at(listing.hints["_content"], 0), Held | Cell):
        return
    start, end = (seconds_in(listing.columns[name]) for name in ("start", "end"))
    seconds = headers["frames"] / headers["rate"].clip(1)
    is_inside = (headers["rate"] > 0) & (start < end) & (end <= seconds + _SLACK_SECONDS)
    is_uncut = is_inside & (end - start < seconds - _SLACK_SECONDS)
    if 2 * is_uncut.sum() > len(listing):
        row = int(is_uncut.argmax())
        raise WavefeedError(
            f"{source.path}: row {row + 1} embeds {seconds[row]:.2f} s of audio, but its times mark only "
            f"{start[row]:g} to {end[row]:g} s. To cut such clips, list them as files. To use them whole, give the "
            f"start's column another name, as in {argument('columns', {'source_start': 'start'})}."
        )
