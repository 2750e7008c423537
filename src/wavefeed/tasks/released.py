"""The scopes and choosers that the presets were released with. Stored states replay their draws, so these stay."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from wavefeed.engine.job import Job
from wavefeed.engine.spread import Scope
from wavefeed.errors import OptionError
from wavefeed.fields.choosers.clips import ClipRead
from wavefeed.fields.choosers.options import AudioOptions
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Field, Node, Site
from wavefeed.fields.sound import Picks
from wavefeed.sampling.keys import Dice

AnyField = TypeVar("AnyField", bound=Field)


def scoped(field: AnyField, scope: Scope = Scope(), chooser: type[Node] | None = None, *arguments: Any) -> AnyField:  # noqa: B008
    """A field that has just been made, with this scope. It can be given another chooser or kind."""
    field._scope = scope
    if chooser is not None:
        field._kind = chooser
        field._arguments = (*field._arguments, *arguments)
    return field


class PresetFeatures(FeatureFrames):
    """With `seconds`, Whisper's lengths count whole hops only."""

    @property
    def _is_before_silence(self) -> bool:
        return super()._is_before_silence and not self.size


class ExcerptRead(ClipRead):
    """Starts are drawn for all that the effects need, and partners are any other example."""

    def partners(self, job: Job) -> Picks:
        dice = job.dice
        count = job.numbering.examples
        others = (dice.examples + 1 + (dice.uniform("partner") * (count - 1)).astype(np.int64)) % count
        uses = others + count * (dice.keys("partner") % (1 << 20))  # So the partner of two gets other draws for each.
        spread = replace(job.once(self.picks).spread, dice=Dice((*dice.scope, "partner"), uses, dice.clock))
        return Picks(*job.numbering.locate(others), spread)

    def _drawn_size(self, count: int | None) -> int | None:
        return count

    def _refuse_lone_example(self) -> None:
        if (self.windows.total if self.windows else len(self.source.lengths)) < 2:
            raise OptionError("mixup", "needs another example to mix with, but the corpus gives only one.")


class UtteranceRead(ExcerptRead):
    """Crops start on a frame of the features."""

    def __init__(self, site: Site, options: AudioOptions, hop: int) -> None:
        super().__init__(site, options)
        self._crop_step = hop

    def _crop_dice(self, dice: Dice, view: int, attempt: int) -> Dice:
        return dice
