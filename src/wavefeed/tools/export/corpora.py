"""The tasks that export a corpus which comes without a recipe."""

import numpy as np

from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.spread import Scope
from wavefeed.errors import WavefeedError
from wavefeed.fields.audio import Audio
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.sources import refuse_rows_without_audio
from wavefeed.tasks.binding import OWN_RATE, Binding
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.released import scoped
from wavefeed.tasks.speech import Speech


class _WholeClips(Examples):
    """Nothing is trained on them, so their splits may mix."""

    def __init__(self, catalogue: Catalogue, chain: ParsedEffects, rate: int | None) -> None:
        audio = scoped(scoped(Audio(channels=None), Scope()).apply(chain.steps()))
        self._bind(catalogue, Binding({"audio": audio}, {}, rate or OWN_RATE))


def tasks_for_corpus(corpus: Corpus, features: str | None, specs: Specs, rate: int | None) -> list[Examples]:
    """Without features, each clip keeps its channels and, unless one is given, its rate."""
    if features:
        return [Speech(corpus, features=features, rate=rate, text=None, augment=specs)]
    clips = clips_of(corpus)
    chain = ParsedEffects(specs, WAVEFORM_DOMAINS, "audio files hold only waveforms")
    if not len(clips):
        raise WavefeedError("The corpus has no clips. Check its path, split and filters.")
    refuse_rows_without_audio(clips)
    channels = clips.integers("channels")
    parts = (Catalogue(clips).select(np.flatnonzero(channels == count)) for count in np.unique(channels))
    return [_WholeClips(part, chain, rate) for part in parts]
