"""bytesep's index and train YAML files."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.corpus.corpus import Corpus
from wavefeed.effects.effect import Effect
from wavefeed.effects.level import Gain, Polarity
from wavefeed.effects.moving import SwapChannels
from wavefeed.effects.ranges import Range
from wavefeed.effects.resampling import Speed
from wavefeed.errors import WavefeedError
from wavefeed.sampling.windows import window_counts
from wavefeed.stores.tables.tables import integers
from wavefeed.system.files import atomic_write
from wavefeed.system.places import as_path
from wavefeed.tasks.mixtures import Mixtures
from wavefeed.tools.recipe.document import Document

_PER_SOURCE = ("mixaudio", "pitch_shift", "magnitude_scale", "swap_channel", "flip_axis")
_AUGMENTATIONS = (*_PER_SOURCE, "remixing_sources", "paired_input_target_data")


class IndexConfig:
    def __init__(self, path: Path, workspace: Path) -> None:
        self.document = Document(path)
        self._workspace = workspace
        self.rate = self.document.value(checks.whole, "sample_rate")
        self.sources = list(self.document.value(_names, "train", "source_types"))

    def corpora(self, source: str) -> list[tuple[Corpus, float]]:
        """Each of a source's corpora, with its hop in seconds."""
        found = []
        for label in self.document.value(_names, "train", "source_types", source):
            place = ("train", "source_types", source, label)
            folder = self._workspace / self.document.value(_path, *place, "hdf5s_directory")
            key = self.document.value(_text, *place, "key_in_hdf5")
            hop = self.samples(*place, "hop_seconds") / self.rate
            with self.document.blaming(*place):
                whole = Corpus.open(folder, layout="hdf5")
                parents = [Path(path).parent for path in whole.table["path"].to_pylist()]
                whole = whole.filter([parent == folder.absolute() for parent in parents])
                corpus = whole.filter(pc.field("stem") == key)
                if lacking := set(whole.classes("path") or [folder]) - set(corpus.classes("path")):
                    raise WavefeedError(f"{min(lacking)}: has no dataset {key!r}. Correct key_in_hdf5, or the folder.")
                if len(odd := np.flatnonzero(integers(corpus.table, "rate") != self.rate)):
                    path, rate = (corpus.table[name][odd[0]] for name in ("path", "rate"))
                    raise WavefeedError(f"{path}: is at {rate} Hz, but sample_rate is {self.rate}. Make them agree.")
            found.append((corpus, hop))
        return found

    def samples(self, *place: str) -> int:
        count: int = round(self.document.value(checks.number, *place) * self.rate)
        if count < 1:
            raise self.document.error(place, f"{place[-1]} is less than one sample. Make it longer.")
        return count

    def write_index(self) -> tuple[Path, dict[str, int]]:
        """The pickle that bytesep's trainer reads. Returns its path, and each source's count of segments."""
        file = self._workspace / self.document.value(_path, "train", "indexes")
        size = self.samples("segment_seconds")
        if not file.resolve().is_relative_to(self._workspace.resolve()):
            message = "indexes lies outside the workspace. Give a path within it."
            raise self.document.error(("train", "indexes"), message)
        index: dict[str, list[dict[str, Any]]] = {source: [] for source in self.sources}
        for source, entries in index.items():
            for corpus, hop_seconds in self.corpora(source):
                hop = round(hop_seconds * self.rate)
                counts = np.maximum(window_counts(integers(corpus.table, "frames"), size, hop), 1).tolist()
                for row, count in zip(corpus.table.to_pylist(), counts, strict=True):
                    path = Path(row["path"])
                    base = self._workspace.absolute()
                    path = self._workspace / path.relative_to(base) if path.is_relative_to(base) else path
                    clip = {"hdf5_path": str(path), "key_in_hdf5": row["stem"]}
                    starts = range(0, count * hop, hop)
                    entries += (clip | {"begin_sample": at, "end_sample": at + size} for at in starts)
        with atomic_write(file) as out:
            pickle.dump(index, out, protocol=4)
        return file, {source: len(entries) for source, entries in index.items()}


class TrainConfig:
    def __init__(self, path: Path) -> None:
        self.document = document = Document(path)
        self.inputs = list(document.value(_names, "train", "input_source_types"))
        self.targets = list(document.value(_names, "train", "target_source_types"))
        self.rate = document.value(checks.whole, "train", "sample_rate")
        later = document.value(checks.optional_whole, "train", "input_channels", default=None)
        self.channels = later or document.value(checks.whole, "train", "channels")
        if document.value(checks.whole, "train", "output_channels", default=self.channels) != self.channels:
            raise document.error(("train", "output_channels"), "output_channels must equal input_channels.")
        preprocessor = document.value(_text, "train", "batch_data_preprocessor", default="")
        self.conditional = "conditional" in preprocessor.lower()

    def task(self, index: IndexConfig) -> Mixtures:
        document = self.document
        if self.rate != index.rate:
            raise document.error(("train", "sample_rate"), f"sample_rate differs from the index's {index.rate} Hz.")
        remixing, paired = self._flag("remixing_sources", True), self._flag("paired_input_target_data", False)
        if paired and (remixing or len(self.inputs) > 1):
            raise document.error(("train",), "Paired data needs remixing_sources: false, and one input source.")
        place = ("train", "augmentations")
        given = document.mapping(place, document.value(lambda _, value: value, *place, default=None), _AUGMENTATIONS)
        for option in filter(given.get, _PER_SOURCE):
            for source in document.value(_names, *place, option):
                with document.blaming("train", "augmentations", option, source):
                    checks.choice("input source", source, self.inputs + self.targets * paired)
        sources = {stem: stem for stem in (self.targets if paired else self.inputs)}
        with document.blaming("train", "target_source_types"):
            for target in self.targets:
                checks.choice("input source", target, sources)
        corpora, hops = {}, {}
        for stem, source in (sources | {"mixture": self.inputs[0]} if paired else sources).items():
            found = index.corpora(source)
            corpora[stem] = [_as_stem(corpus, stem, place) for place, (corpus, _) in enumerate(found)]
            hops[stem] = [hop for _, hop in found]
        with document.blaming("train"):
            return Mixtures(
                corpora,
                stems=list(sources),
                seconds=document.value(checks.number, "train", "segment_seconds"),
                hop_seconds=hops,
                channels=self.channels,
                mix="recorded" if paired else "remix" if remixing else "aligned",
                layers=None
                if paired
                else {stem: self._option(checks.whole, "mixaudio", stem, default=1) for stem in sources},
                augment=None if paired else {stem: self._effects(stem) for stem in sources},
                targets=self.targets,
                conditional=self.conditional,
            )

    def loader_options(self, ranks: int) -> dict[str, Any]:
        """bytesep counts a batch over all ranks, and a step once."""
        rows, steps = (self.document.value(checks.whole, "train", name) for name in ("batch_size", "steps_per_epoch"))
        if rows % (share := ranks * (len(self.targets) if self.conditional else 1)):
            message = f"batch_size must be a multiple of {share}, to be shared equally."
            raise self.document.error(("train", "batch_size"), message)
        seed = self.document.value(lambda key, value: checks.whole(key, value, 0), "train", "random_seed", default=1234)
        return {"batch_size": rows // ranks, "batches_per_epoch": steps * ranks, "seed": seed, "drop_last": True}

    def _effects(self, source: str) -> list[Effect]:
        effects: list[Effect] = []
        if semitones := self._option(checks.number, "pitch_shift", source, default=0):
            effects.append(Speed(factor=_between(2 ** (-semitones / 12), 2 ** (semitones / 12))))
        ends = ("lower_db", "higher_db")
        decibels = [self._option(checks.number, "magnitude_scale", source, end, default=0) for end in ends]
        if any(decibels):
            effects.append(Gain(db=_between(*decibels)))
        if self._option(checks.flag, "swap_channel", source, default=False):
            effects.append(SwapChannels(p=0.5))
        if self._option(checks.flag, "flip_axis", source, default=False):
            effects.append(Polarity(per_channel=True))
        return effects

    def _option(self, check: Any, *place: str, default: Any) -> Any:
        return self.document.value(check, "train", "augmentations", *place, default=default)

    def _flag(self, name: str, default: bool) -> bool:
        """Releases differ in where they keep these."""
        outer = self.document.value(checks.flag, "train", name, default=default)
        return bool(self._option(checks.flag, name, default=outer))


def _as_stem(corpus: Corpus, stem: str, place: int) -> Corpus:
    """Sources are aligned by the place of their corpora, and by file name."""
    named = corpus.with_column("track", [f"{place}/{track}" for track in corpus.table["track"].to_pylist()])
    return named.with_column("stem", [stem] * len(corpus))


def _between(one: float, other: float) -> Range:
    return Range((one + other) / 2, radius=abs(other - one) / 2)


def _names(name: str, value: Any) -> Any:
    if not isinstance(value, list | dict) or not value:
        raise WavefeedError(f"{name} must list at least one name, not {value!r}.")
    return value


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise WavefeedError(f"{name} must be text, not {value!r}. Put it in quotes.")
    return value


def _path(name: str, value: Any) -> Path:
    return as_path(_text(name, value))
