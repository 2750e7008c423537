"""The table of clips that everything starts from."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.corpus import hub, tables
from wavefeed.corpus.clips import Clips
from wavefeed.corpus.layout import Source, canonical_split, is_in_split, split_family
from wavefeed.corpus.manifests import open_files
from wavefeed.corpus.pack_format import is_pack, open_pack
from wavefeed.corpus.packing import Progress, write_pack
from wavefeed.corpus.splitting import assign_parts
from wavefeed.corpus.stores import Store
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import as_float
from wavefeed.media.midi.piece import pedal_threshold

PathLike: TypeAlias = str | os.PathLike[str]
CorpusLike: TypeAlias = "Corpus | PathLike | Sequence[Corpus | PathLike]"


class Corpus:
    """An immutable table of clips, and the way to their samples. Make one with `Corpus.open`."""

    def __init__(self, clips: Clips, problems: Sequence[Problem], on_error: str) -> None:
        if not isinstance(clips, Clips):
            raise WavefeedError("Make a corpus with Corpus.open(path).")
        self._clips, self._problems, self._on_error = clips, tuple(problems), on_error

    @classmethod
    def open(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        layout: str | Sequence[str | None] | None = None,
        split: str | None = None,
        columns: Mapping[str, int | str] | None = None,
        audio_root: PathLike | None = None,
        encoding: str = "utf-8-sig",
        on_error: str = "raise",
        max_skipped: float = 1.0,
    ) -> "Corpus":
        """Open a folder, a manifest, a pack, an audio or MIDI file, `hf://owner/dataset`, or a list of them.

        Args:
            layout: The layout's name, or one for each path. It is recognised if not given.
            split: Keep only this split. `dev`, `valid` and `validation` are the same.
            columns: Our column names, mapped to the manifest's names or field numbers.
            audio_root: Where the manifest's relative paths start, if not in the usual place.
            encoding: The manifest's text encoding.
            on_error: `skip` leaves bad rows out and lists them in `problems`; `raise` stops at the first.
            max_skipped: The share of the rows that may be skipped.
        """
        paths = list(path) if isinstance(path, list | tuple) else [path]
        layouts: list[Any] = list(layout) if isinstance(layout, list | tuple) else [layout] * len(paths)
        if not paths or len(layouts) != len(paths):
            raise WavefeedError(f"Got {len(paths)} paths and {len(layouts)} layouts. Give one layout, or one per path.")
        if not isinstance(columns, Mapping | None):
            raise WavefeedError(f'columns must map our names to the manifest\'s, as in {{"text": 2}}, not {columns!r}.')
        try:
            "".encode(encoding)
        except (LookupError, TypeError) as error:
            raise WavefeedError(f'Unknown encoding {encoding!r}. Try "utf-8-sig", "cp1252" or "utf-16".') from error
        split = None if split is None else canonical_split(str(split))
        root = None if audio_root is None else as_path(audio_root)
        checks.choice("on_error", on_error, ("raise", "skip"))
        places = [hub.downloaded(str(one)) if hub.is_hub_name(one) else as_path(one) for one in paths]
        sources = [Source(one, split, columns or {}, root, encoding, on_error) for one in places]
        corpus = _joined(list(map(_opened, sources, layouts)))
        lost = len(corpus._problems)
        if lost > checks.number("max_skipped", max_skipped, 0, 1) * (lost + len(corpus)):
            raise WavefeedError(
                f"{lost} of {lost + len(corpus)} rows are bad, which is over max_skipped={max_skipped:g}. "
                f"Mend them or raise that share. The first: {corpus._problems[0]}"
            )
        return corpus

    @property
    def table(self) -> pa.Table:
        """`id`, `path`, `rate`, `channels`, `frames`, and the manifest's other columns."""
        return self._clips.table

    @property
    def problems(self) -> list[Problem]:
        """What was skipped, each with `file`, `line`, `cause` and `id`."""
        return list(self._problems)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self)} clips: {', '.join(self.table.column_names)}>"

    def __add__(self, other: CorpusLike) -> "Corpus":
        return _joined([self, as_corpus(other)])

    def audio(self, i: int, start: int = 0, frames: int | None = None) -> Floats:
        """Row i's samples at its own rate, channels × frames. Like a slice, the window stops at the clip's end."""
        row = self._row(i)
        if self.table["rate"][row].as_py() == 0:
            kind, reader = ("features", "numpy.load") if self.table["channels"][row].as_py() else ("notes", "notes()")
            raise WavefeedError(f"{self.table['path'][row]}: holds {kind}, not audio. Read it with {reader}.")
        length = self.table["frames"][row].as_py()
        start = min(checks.whole("start", start, 0), length)
        count = length - start if frames is None else min(checks.whole("frames", frames, 0), length - start)
        store, slot = self._clips.source(row)
        return np.require(as_float(store.read(slot, start, count)), requirements=("C", "W"))

    def notes(self, i: int, sustain: bool | int = True) -> dict[str, Any]:
        """Row i's arrays `pitch`, `velocity`, `start`, `end`, `duration`, `program` and `is_drum`, by onset.

        `sustain` says whether the pedal lengthens notes, or from which value on it is down; True means 64.
        """
        row = self._row(i)
        if self.table["channels"][row].as_py():
            raise WavefeedError(f"{self.table['path'][row]}: holds no notes. Read it with audio().")
        store, slot = self._clips.source(row)
        piece = store.piece(slot)
        starts, ends = np.array(piece.notes["start"]), piece.sustained_ends(pedal_threshold(sustain))
        wholes = {name: piece.notes[name].astype(np.int64) for name in ("pitch", "velocity", "program")}
        return wholes | {
            "start": starts,
            "end": ends,
            "duration": ends - starts,
            "is_drum": np.array(piece.notes["is_drum"]),
        }

    def filter(self, x: Any) -> "Corpus":
        """The rows for which a pyarrow expression, or a mask with a boolean for each row, is true."""
        if isinstance(x, pc.Expression):
            try:
                numbered = self.table.append_column("\0row", pa.array(np.arange(len(self))))
                rows = np.sort(tables.integers(numbered.filter(x), "\0row"))
            except (pa.ArrowException, TypeError) as error:
                cause, names = str(error).splitlines()[0], ", ".join(self.table.column_names)
                raise WavefeedError(f"Cannot filter by {x}: {cause}. The columns are {names}.") from error
        else:
            mask = tables.column_of("mask", x)
            if len(mask) != len(self) or (len(mask) and mask.type != pa.bool_()):
                raise WavefeedError(f"The mask must be {len(self)} booleans, not {len(mask)} of type {mask.type}.")
            rows = np.flatnonzero(mask.cast(pa.bool_()).fill_null(False))
        return self._with(self._clips.select(rows))

    def with_column(self, name: str, values: Any) -> "Corpus":
        """The corpus with a column added or replaced."""
        column = tables.column_of(name, values)
        if name in tables.CORE_COLUMNS[1:]:
            raise WavefeedError(f"Column {name!r} describes the audio and cannot be replaced. Choose another name.")
        if len(column) != len(self) or isinstance(values, str):
            raise WavefeedError(f"Column {name!r} needs a list of {len(self)} values, one for each row.")
        if name == "id" and (column.type != pa.string() or len(column.drop_null().unique()) != len(self)):
            raise WavefeedError("Ids must be strings, and differ from each other.")
        table = pa.table(dict(zip(self.table.column_names, self.table.columns, strict=True)) | {name: column})
        return self._with(replace(self._clips, table=table))

    def split(self, shares: Mapping[str, float], by: str | None = None, seed: int = 0) -> dict[str, "Corpus"]:
        """Divide the rows at random. Rows with the same value in column `by`, or of one track, stay together."""
        parts = assign_parts(self.table, shares, by, seed)
        whole = self.with_column("split", np.array(list(shares))[parts]) if "split" in self.table.column_names else self
        return {name: whole.filter(parts == number) for number, name in enumerate(shares)}

    def classes(self, column: str) -> list[Any]:
        """The column's distinct values, sorted."""
        return sorted(tables.column(self.table, column).drop_null().unique().to_pylist())

    def pack(
        self,
        out: PathLike,
        *,
        rate: int | None = None,
        channels: int | None = None,
        storage: str = "int16",
        engine: str = "threads",
    ) -> "Corpus":
        """Decode every clip once into the folder `out`, and return that pack, opened.

        Shards that are there already and up to date are kept. A corpus opened with `on_error="skip"` also skips the
        clips that turn out not to decode.
        """
        checks.choice("engine", engine, ("threads",))
        return pack_with_progress(self, out, rate, channels, storage, None)

    def _row(self, i: int) -> int:
        if (row := checks.whole("The row", i, -len(self))) >= len(self):
            raise WavefeedError(f"There is no row {row} in a corpus of {len(self)} clips.")
        return row

    def _with(self, clips: Clips) -> "Corpus":
        return Corpus(clips, self._problems, self._on_error)


def as_corpus(corpus: CorpusLike) -> Corpus:
    if isinstance(corpus, Corpus):
        return corpus
    if isinstance(corpus, list | tuple) and corpus:
        return _joined([as_corpus(part) for part in corpus])
    return Corpus.open(corpus)  # type: ignore[arg-type]


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise WavefeedError(f"Expected a path, not {path!r}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Unlike pathlib's, it leaves a name such as ~backup alone.


def clips_of(corpus: Corpus) -> Clips:
    return corpus._clips


def pack_with_progress(
    corpus: Corpus, out: PathLike, rate: int | None, channels: int | None, storage: str, progress: Progress | None
) -> Corpus:
    options: dict[str, Any] = {"rate": rate, "channels": channels, "storage": storage, "on_error": corpus._on_error}
    write_pack(corpus._clips, corpus.problems, as_path(out), **options, progress=progress)
    pack = Corpus.open(out, on_error=corpus._on_error)
    _log_skipped(pack.problems[len(corpus.problems) :])
    return pack


def _opened(source: Source, layout: str | None) -> Corpus:
    store: Store
    try:
        source.path.stat()
        packed = layout == "pack" or (layout is None and is_pack(source.path))
        if packed:
            source.refuse_columns("a pack")
            table, store, problems = open_pack(source.path)
        else:
            (table, store), problems = open_files(source, layout), source.problems
            _log_skipped(problems)
    except OSError as error:
        raise WavefeedError(
            f"{error.filename}: cannot be opened ({error.strerror}). Check the path; a Hub dataset is written hf://owner/name."
        ) from error
    clips = Clips(table, [store], np.zeros(len(table), np.int64), np.arange(len(table)))
    corpus = Corpus(clips, problems, source.on_error)
    return in_split(corpus, source.split, place=source.path) if packed and source.split is not None else corpus


def in_split(corpus: Corpus, split: str, *, unnamed: str | None = None, place: object = "The corpus") -> Corpus:
    """Rows without a split count as `unnamed`."""
    splits = _splits(corpus)
    wanted = [name for name in splits if is_in_split(name or unnamed, canonical_split(split))]
    if not wanted:
        raise tables.unknown_split(place, split, list(filter(None, splits)))
    return corpus if wanted == splits else corpus.filter(pc.field("split").isin(wanted))


def _splits(corpus: Corpus) -> list[Any]:
    return list(corpus.table["split"].unique().to_pylist()) if "split" in corpus.table.column_names else [None]


def _joined(parts: list[Corpus]) -> Corpus:
    if len(parts) == 1:
        return parts[0]
    try:
        table = pa.concat_tables([part.table for part in parts], promote_options="permissive").combine_chunks()
    except pa.ArrowException as error:
        raise WavefeedError(f"The corpora cannot be joined ({error}). Give that column one type.") from error
    table = table.set_column(0, "id", pa.array(tables.unique_ids(table["id"].to_pylist()), pa.string()))
    stores: list[Store] = []
    store_numbers = []
    for part in parts:
        store_numbers.append(part._clips.store_numbers + len(stores))
        stores += part._clips.stores
    clips = Clips(table, stores, np.concatenate(store_numbers), np.concatenate([part._clips.slots for part in parts]))
    problems = dict.fromkeys(problem for part in parts for problem in part.problems)
    return Corpus(clips, list(problems), "skip" if all(part._on_error == "skip" for part in parts) else "raise")


def _log_skipped(problems: list[Problem]) -> None:
    if problems:
        logging.getLogger("wavefeed.skipped").warning(
            "Skipped %d bad item(s). The first: %s", len(problems), problems[0]
        )


def one_split(given: CorpusLike) -> Corpus:
    """The corpus, unless it would mix training and test data."""
    corpus = as_corpus(given)
    splits = sorted(str(name or "train (unnamed)") for name in _splits(corpus))
    if len({split_family(name.removesuffix(" (unnamed)")) for name in splits}) > 1:
        raise WavefeedError(
            f"The corpus has several splits: {', '.join(splits)}. Choose one with split= when you open it, "
            'or merge them on purpose with corpus.with_column("split", ["all"] * len(corpus)).'
        )
    return corpus
