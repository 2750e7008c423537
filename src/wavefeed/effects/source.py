"""What the effects that draw on recordings share."""

import functools
from dataclasses import field
from typing import Any

from wavefeed.corpus.corpus import Corpus, CorpusLike, as_corpus, clips_of, in_split, one_split
from wavefeed.corpus.parsing.splits import ALL
from wavefeed.effects.effect import Effect
from wavefeed.errors import WavefeedError, warn
from wavefeed.stores.store import BadRowsError


class SourceEffect(Effect):
    source: CorpusLike = field(kw_only=False)
    split: str | None = None

    def _load(self, rate: int) -> Any:
        """The source, in the form that the effect reads at this rate."""
        raise NotImplementedError

    def _loaded(self, rate: float) -> Any:
        if rate not in self._by_rate:
            self._by_rate[rate] = self._load(int(rate))
        return self._by_rate[rate]

    def _prepare(self, rate: int) -> None:
        self._loaded(rate)

    def _fingerprint(self) -> str:
        return self._spec(self._settings() | {"source": clips_of(self._corpus).digest()})

    @functools.cached_property
    def _corpus(self) -> Corpus:
        corpus = as_corpus(self.source) if self.split is None else _split_of(self.source, self.split)
        if self.split is None:
            self._refuse_several_splits(corpus)
        if not clips_of(corpus).integers("rate").all():
            raise WavefeedError("The source lists features or notes. Give it audio.")
        if clips_of(corpus).overflows_cache(with_optional=True):
            warn("An effect's source is larger than the cache, so it will be fetched again and again. Copy it to disk.")
        return corpus

    def _refuse_several_splits(self, corpus: Corpus) -> None:
        try:
            one_split(corpus)
        except WavefeedError:  # Its remedy is for the task's own corpus, and in a command would be --split.
            splits = ", ".join(map(str, corpus.classes("split")))
            raise WavefeedError(
                f"The source has several splits: {splits}. Choose one in the effect, as in "
                f"{self.name}[source=…,split=train], or use them all on purpose with split={ALL}."
            ) from None

    @functools.cached_property
    def _by_rate(self) -> dict[float, Any]:
        return {}


class Residents(dict[Any, Any]):
    """A source's copies on devices. A pickle leaves them behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Residents, ()


def _split_of(source: CorpusLike, split: str) -> Corpus:
    if isinstance(source, list | tuple):
        return as_corpus([_split_of(each, split) for each in source])
    if isinstance(source, Corpus):
        return source if split == ALL else in_split(source, split, place="The source")
    return Corpus.open(source, split=split)


def bad_source(error: BadRowsError) -> WavefeedError:
    """Never skipped: the loader would take it for a fault of the example."""
    return WavefeedError(f"In an effect's source, {next(iter(error.problems.values()))}")
