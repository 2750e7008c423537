"""What `Speech` and `Excerpts` share: one signal, cut from one clip."""

from dataclasses import dataclass
from typing import Any

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.augment.chain import Chain, Specs
from wavefeed.augment.effect import WAVEFORM_DOMAINS
from wavefeed.corpus.corpus import CorpusLike, clips_of, one_split
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.features.presets import WHISPER_SECONDS
from wavefeed.features.settings import settings_of
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.pipeline.sizes import Sizes
from wavefeed.pipeline.sources import as_exported, source_of
from wavefeed.pipeline.statistics import with_corpus_statistics
from wavefeed.pipeline.tokens import TextChoice, Tokens
from wavefeed.sampling.windows import Cuts


@dataclass
class ClipPipeline(Pipeline):
    sizes: Sizes
    features: Features | None  # With any statistics of the corpus, unlike those that `sizes` has.

    def longest_seconds(self) -> Reals:
        return self.sizes.longest_seconds()

    def fingerprint(self) -> dict[str, Any]:
        sizes = self.sizes
        return {
            "corpus": self.clips.digest(),
            "features": settings_of(sizes.features) if sizes.features else f"waveform at {sizes.source.rate} Hz",
            "augment": sizes.chain.fingerprint(),
            "columns": self.columns.fingerprint,
            **sizes.options.changed(),
        }

    def origin(self, cuts: Cuts, place: int) -> dict[str, Any]:
        """Where a row was read, for its explanation."""
        return {name: self.clips.column(name)[cuts.rows[place]] for name in ("id", "path")} | cuts.explained(place)


def sizes_of(
    corpus: CorpusLike,
    options: ClipOptions,
    features: Features | None,
    rate: int | None,
    augment: Specs,
    text: TextChoice | None,
) -> tuple[Sizes, dict[str, int], Features | None]:
    """For the clips within the limits. Also how many each limit left out, and the features with their statistics."""
    clips = clips_of(one_split(corpus))
    if len(clips) == 0:
        raise WavefeedError("The corpus has no clips. Check its path, split and filters.")
    if clips.holds_notes().any():
        raise WavefeedError("The corpus holds notes, not audio. Give it to Notes.")
    tokens = None if text is None else Tokens(clips, text)
    source, measured = source_of(clips, features, checks.optional_whole("rate", rate), options), features
    if features is None:
        chain = Chain(augment, WAVEFORM_DOMAINS, "the task has no features")
    elif source.holds_features:
        measured = as_exported(features, clips)
        chain = Chain(augment, ["features"], "the corpus holds finished features")
    else:
        options.seconds = options.seconds or (WHISPER_SECONDS if features.framing == "whisper" else None)
        chain = Chain(augment, [*WAVEFORM_DOMAINS, "spectrogram", "features"], "audio has no notes")
    options.check_needs(has_text=text is not None)
    chain.prepare(int(source.rate))
    sizes, left_out = Sizes(source, options, chain, features, tokens).looping().within_limits()
    if sizes.framing and features and features.normalize == "corpus" and features.mean is None:
        measured = with_corpus_statistics(features, sizes.source.reader)
    return sizes, left_out, measured
