"""The six configurations of fortepyan's windows that published datasets go by."""

from dataclasses import dataclass
from typing import Any

from wavefeed import checks
from wavefeed.corpus.corpus import Corpus, CorpusLike, as_corpus, in_split
from wavefeed.tasks.notes import Notes

_BASE, _EXTRA = "hf://roszcz/maestro-sustain-v2", "hf://roszcz/giant-midi-sustain-v2"
_LENGTHS = {"short": 32, "mid": 64, "long": 128}

NAMES = [f"{corpora}-{length}" for corpora in ("basic", "giant") for length in _LENGTHS]


@dataclass(frozen=True)
class Named:
    name: str
    base: "CorpusLike | None"
    extra: "CorpusLike | None"
    split: str

    def __post_init__(self) -> None:
        checks.choice("configuration", self.name, NAMES)

    def corpus(self, only: str | None = None) -> Corpus:
        """The extra corpora's `train`, then the base's splits."""
        base = as_corpus(_BASE if self.base is None else self.base)
        base = base if only is None else in_split(base, only, unnamed="train")
        extra = [_EXTRA] * self.name.startswith("giant") if self.extra is None else self.extra
        listed = extra if isinstance(extra, list | tuple) else [extra]
        extras = [in_split(as_corpus(each), "train", unnamed="train") for each in listed if only in (None, "train")]
        return as_corpus([*extras, base])

    def notes_options(self) -> dict[str, Any]:
        return {"length": _LENGTHS[self.name.partition("-")[2]], "step": 16, "sustain": 62}

    def task(self) -> Notes:
        return Notes(self.corpus(self.split), **self.notes_options())

    def loader_options(self, overrides: dict[str, Any]) -> dict[str, Any]:
        return {"batch_size": 256} | overrides
