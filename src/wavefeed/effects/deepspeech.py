"""What `deepspeech[…]` changes: the two effects whose words mean something else in DeepSpeech than in the field."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

from wavefeed.effects.effect import Effect, make_dataclass, spec_text
from wavefeed.effects.level import Volume
from wavefeed.effects.overlay import Overlay
from wavefeed.effects.ranges import DECIBELS, Range

_FULL_SCALE_DBFS = 3.0103  # On DeepSpeech's scale a full-scale sine's RMS is 0 dBFS, so its peak reads this.


class _Member:
    """It keeps its parent's name, and so its draws."""

    name: ClassVar[str]

    def _spec(self, settings: dict[str, Any]) -> str:
        return f"{DeepSpeech.name}[{spec_text(self.name, settings)}]"


class DeepSpeechVolume(_Member, Volume):
    """Bring the peak to `dbfs`. Above 3.0103, which is full scale, the clip is clipped."""

    dbfs: Range = Range(_FULL_SCALE_DBFS, limits=DECIBELS)

    _full_scale_dbfs = _FULL_SCALE_DBFS
    _may_clip = True


class DeepSpeechOverlay(_Member, Overlay):
    """It compares peaks, and a source with other channels than the clip's gives them all its mean."""

    measure: str = "peak"

    _keeps_channels_apart = False


class DeepSpeech(Effect):
    """Several effects that were written in one group. A chain takes them one by one, each in its own domain."""

    name = "deepspeech"
    effects: Sequence[Effect] = field(kw_only=False)

    def __str__(self) -> str:
        texts = (
            spec_text(each.name, each._settings()) if isinstance(each, _Member) else str(each) for each in self.effects
        )
        return f"{self.name}[{','.join(texts)}]"


def members_of(effect: Effect) -> Sequence[Effect]:
    return effect.effects if isinstance(effect, DeepSpeech) else (effect,)


MEANINGS: dict[type[Effect], type[Effect]] = {Volume: DeepSpeechVolume, Overlay: DeepSpeechOverlay}
for _meaning in MEANINGS.values():
    make_dataclass(_meaning)
