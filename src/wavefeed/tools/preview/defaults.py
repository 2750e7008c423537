"""A loader for a corpus that comes without a recipe."""

import numpy as np

from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import DOMAINS
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.loader.loader import Loader
from wavefeed.stores.tables.events import event_names
from wavefeed.stores.tables.tracks import MIXTURE_NAMES
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.mixtures import Mixtures
from wavefeed.tasks.model_formats import AUTO
from wavefeed.tasks.notes import Notes
from wavefeed.tasks.speech import Speech
from wavefeed.text.text import UTF8

_BATCH_SECONDS = 200
_BATCH_SIZE = 8
_NOTES = 64


def default_loader(corpus: Corpus, augment: Specs, preset: str | None, seed: int, on_error: str) -> Loader:
    """Nothing is trained on it, so splits may mix."""
    if "split" in clips_of(corpus).names:
        corpus = corpus.with_column("split", ["all"] * len(corpus))
    task = _task(corpus, augment, preset)
    seconds = max(_BATCH_SECONDS, task._longest_seconds().max()) if isinstance(task, Speech) else None
    size = None if seconds else _BATCH_SIZE
    return Loader(task, batch_size=size, batch_seconds=seconds, seed=seed, clock=0, on_error=on_error, max_skipped=1)


def _task(corpus: Corpus, augment: Specs, preset: str | None) -> Examples:
    clips = clips_of(corpus)
    channels, rates = clips.integers("channels"), clips.integers("rate")
    if len(clips) and clips.holds_notes().all():
        if preset:
            raise WavefeedError("The corpus holds notes, which have no features. Leave --features out.")
        return Notes(corpus, length=min(_NOTES, int(clips.integers("frames").max())), max_pause=None, augment=augment)
    rate = int(np.bincount(rates, minlength=1).argmax())  # The most common.
    stored = corpus.classes("stem") if "stem" in clips.names else []
    stems = [stem for stem in stored if stem not in MIXTURE_NAMES]
    is_recorded_pair = len(stems) == 1 and len(stored) > 1  # Nothing to remix, so its clips are shown one by one.
    if stems and not preset and not is_recorded_pair:
        return Mixtures(corpus, stems=stems, rate=rate, channels=2 if channels.max() == 2 else 1, augment=augment)
    has_text = "text" in clips.names and clips.column("text").first_missing() is None
    events = [name for name in event_names(clips.stored) if clips.column(name).first_missing() is None]
    events = [] if ParsedEffects(augment, DOMAINS, "").unfollowed() else events
    features = preset or (Features(rate=rate) if rate else AUTO)
    return Speech(corpus, features=features, text=UTF8 if has_text else None, augment=augment, events=events)
