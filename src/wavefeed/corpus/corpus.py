"""The table of clips that everything starts from."""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Floats
from wavefeed.corpus import in_memory
from wavefeed.corpus.events.index import EventIndex, clip_seconds
from wavefeed.corpus.events.marks import Reading
from wavefeed.corpus.events.matching import Matched, refuse_lost_events
from wavefeed.corpus.events.remembering import remembered_match
from wavefeed.corpus.frames.adding import with_frames
from wavefeed.corpus.joining import with_table
from wavefeed.corpus.opening import log_skipped, opened
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.musdb_validation import with_validation_split
from wavefeed.corpus.parsing.patterns import compiled_pattern
from wavefeed.corpus.parsing.selecting import rows_in_splits
from wavefeed.corpus.parsing.split_columns import splits_in_column
from wavefeed.corpus.parsing.splits import ALL, AUTO, split_family, split_sources, wanted_splits
from wavefeed.corpus.row_values import row_values
from wavefeed.corpus.splitting import assign_parts
from wavefeed.corpus.summary import notebook_html
from wavefeed.errors import OptionError, Problem, WavefeedError, argument, warn
from wavefeed.media.decode import as_float
from wavefeed.media.midi.piece import pedal_threshold
from wavefeed.media.midi.timing import Timing
from wavefeed.stores.clips import Clips
from wavefeed.stores.frames import FrameReader
from wavefeed.stores.packing import write_pack
from wavefeed.stores.tables import tables
from wavefeed.stores.tables.events import event_names, is_events
from wavefeed.stores.tables.tags import Tags, is_list
from wavefeed.stores.tables.values import Values, repeated, texts
from wavefeed.system.engines import Engine
from wavefeed.system.places import PathLike, as_path, is_url, pack_folder

CorpusLike: TypeAlias = "Corpus | PathLike | Sequence[Corpus | PathLike]"


class Corpus:
    """An immutable table of clips, and the way to their samples. Make one with `Corpus.open`."""

    _sustain: bool | int = True  # For MAESTRO, whose recordings and their notes are opened later.
    _read_as: tuple[dict[str, str], ...] = ()  # For each path that was opened, its `Source.read_as`.

    def __init__(self, clips: Clips, problems: Sequence[Problem], on_error: str) -> None:
        if not isinstance(clips, Clips):
            raise WavefeedError("Make a corpus with Corpus.open(path).")
        self._clips = clips
        self._problems = tuple(problems)
        self._on_error = on_error

    @classmethod
    def open(
        cls,
        path: PathLike | Sequence[PathLike] | Any,
        *,
        layout: str | Sequence[str | None] | None = None,
        pattern: str | None = None,
        split: str | Sequence[str] | None = None,
        split_from: PathLike | Sequence[PathLike] | None = "auto",
        columns: Mapping[str, int | str] | None = None,
        audio_root: PathLike | None = None,
        encoding: str = "utf-8-sig",
        on_error: str = "raise",
        max_skipped: float = 1.0,
        events: bool = True,
        sustain: bool | int = True,
    ) -> "Corpus":
        """Open a folder, a manifest, an audio or MIDI file, a pack, tars, `hf://owner/dataset`, or a list.

        Packs, tars, Parquet and manifests may lie at a URL, and tars may be a pattern: `s3://bucket/train-{000..511}.tar`.
        In place of a path it takes a pyarrow table, a pandas or Polars frame, or a Hugging Face dataset.

        Args:
            layout: The layout's name, or one for each path. It is recognised if not given.
            pattern: Takes the files whose paths fit, and columns from their parts: `{split}/{speaker}/*/{id}.wav`.
            split_from: The column or the lists that hold the splits, `path` for words in the paths, or None.
            split: Keep only this split. `dev`, `valid` and `validation` are the same. A list merges those splits, and
                `all` every one.
            columns: Our column names, mapped to the manifest's names or field numbers.
            audio_root: Where the manifest's relative paths start, if not in the usual place.
            encoding: The manifest's text encoding.
            on_error: `skip` leaves bad rows out and lists them in `problems`; `raise` stops at the first.
            max_skipped: The share of the rows that may be skipped.
            events: Whether to read the TextGrids and MIDI files that lie beside the audio.
            sustain: For those MIDI files, as in `notes`.
        """
        paths = list(path) if isinstance(path, list | tuple) else [path]
        layouts: list[Any] = list(layout) if isinstance(layout, list | tuple) else [layout] * len(paths)
        if not paths or len(layouts) != len(paths):
            raise WavefeedError(f"Got {len(paths)} paths and {len(layouts)} layouts. Give one layout, or one per path.")
        columns = _checked_columns(columns)
        _check_encoding(encoding)
        wanted = wanted_splits(split)
        root = None if audio_root is None else Path(audio_root) if is_url(audio_root) else as_path(audio_root)
        checks.choice("on_error", on_error, ("raise", "skip"))
        if pattern is not None:
            compiled_pattern(pattern)

        def source_at(place: Path) -> Source:
            return Source(place, wanted, columns, root, encoding, on_error, split_sources(split_from), pattern)

        pedal_threshold(sustain)
        beside = Reading(sustain=sustain) if checks.flag("events", events) else None
        corpus = _joined([_opened(one, kind, source_at, beside) for one, kind in zip(paths, layouts, strict=True)])
        is_merged = _splits(corpus) not in ([None], [ALL]) if ALL in wanted else len(wanted) > 1 and _is_mixed(corpus)
        if is_merged:
            corpus = corpus.with_column("source_split", corpus.table["split"])
            corpus = corpus.with_column("split", pa.repeat(ALL, len(corpus)))
        corpus._sustain = sustain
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
        return len(self._clips)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self)} clips: {', '.join(self._clips.names)}>"

    def _repr_html_(self) -> str:
        return notebook_html(self._clips)

    def __add__(self, other: CorpusLike) -> "Corpus":
        return _joined([self, as_corpus(other)], nested=False)

    def audio(self, i: int, start: int = 0, frames: int | None = None) -> Floats:
        """Row i's samples at its own rate, channels × frames. Like a slice, the window stops at the clip's end."""
        row = self._row(i)
        path, rate, channels, length = (self._clips.column(name)[row] for name in tables.CORE_COLUMNS[1:])
        if not self._clips.source(row)[0].has_audio:
            raise WavefeedError(f"{self._clips.describe(row)}: has no audio. Read its arrays with frames().")
        if rate == 0:
            kind, reader = ("features", "numpy.load") if channels else ("notes", "notes()")
            raise WavefeedError(f"{path}: holds {kind}, not audio. Read it with {reader}.")
        start = min(checks.whole("start", start, 0), length)
        count = length - start if frames is None else min(checks.whole("frames", frames, 0), length - start)
        store, slot = self._clips.source(row)
        return np.require(as_float(store.read(slot, start, count)), requirements=("C", "W"))

    def notes(self, i: int, sustain: bool | int = True, *, timing: bool = False) -> dict[str, Any]:
        """Row i's arrays `pitch`, `velocity`, `start`, `end`, `duration`, `program`, `is_drum` and `midi_track`.

        They are in the order of the onsets. `sustain` says whether the pedal lengthens notes, or from which value on
        it is down; True means 64. `timing` adds its tempo, metre and pedals, as for `Notes`.
        """
        row = self._row(i)
        if self._clips.column("channels")[row] or not self._clips.source(row)[0].has_audio:
            raise WavefeedError(f"{self._clips.column('path')[row]}: holds no notes. Read it with audio().")
        store, slot = self._clips.source(row)
        piece = store.piece(slot)
        starts = np.array(piece.notes["start"])
        ends = piece.sustained_ends(pedal_threshold(sustain))
        wholes = {name: piece.notes[name].astype(np.int64) for name in ("pitch", "velocity", "program")}
        times = {"start": starts, "end": ends, "duration": ends - starts}
        extra = Timing(piece, self._clips.column("id")[row]).between(0, np.inf) if timing else {}
        return wholes | times | {"is_drum": np.array(piece.notes["is_drum"]), "midi_track": piece.tracks()} | extra

    def events(self, i: int, name: str) -> dict[str, Any]:
        """Row i's `start` and `end` in seconds from its own start and cut to it, `label`, and any values."""
        row = self._row(i)
        clip = self._clips.select(np.array([row]))
        index = EventIndex(clip, name)
        seconds = clip_seconds(clip)
        inside = index.start < seconds
        times = {"start": index.start[inside].clip(0), "end": index.end[inside].clip(0, seconds)}
        values = {key: each[inside].astype(np.result_type(each, np.int64)) for key, each in index.values.items()}
        return times | {"label": index.labels[index.codes[inside]].tolist()} | values

    def with_events(
        self,
        name: str,
        source: PathLike | Any,
        *,
        tier: str | None = None,
        columns: Mapping[str, int | str] | None = None,
        sustain: bool | int = True,
        unit_seconds: float = 1.0,
        times: str = "recording",
        encoding: str = "utf-8-sig",
        unmatched: str = "raise",
    ) -> "Corpus":
        """The corpus with labels in time under this name. docs/events.md lists the formats.

        Args:
            source: A file, a folder, a pattern such as `labels/*.pv`, or a table with `id`, `start`, `end` and `label`.
            columns: Those names, `duration` and any names for numbers, mapped to the files' names or field numbers.
            tier: A tier, a JAMS namespace, a column of labels, or MIDI's `beats`. By default the one called `name`.
            sustain: For MIDI, as in `notes`.
            unit_seconds: How long a unit of the times is, as 0.001 is for milliseconds.
            times: Whether they count from the start of the `recording`, or of the `row` that the id names.
            unmatched: `ignore` lets rows go without events although some events found no row.
        """
        unit_seconds = checks.number("unit_seconds", unit_seconds, 1e-12)
        times = checks.choice("times", times, ("recording", "row"))
        reading = Reading(name, tier, sustain, unit_seconds, encoding, times, _checked_columns(columns))
        checks.choice("unmatched", unmatched, ("raise", "ignore"))
        corpus, found = with_matched_events(self, name, source, reading)
        if unmatched == "raise":
            refuse_lost_events(found, name)
        if found.strays:
            warn("%d id(s) of the %s match no row. The first: %s", len(found.strays), name, found.strays[0])
        if found.beyond:
            warn("%d recording(s) have %s beyond their end. The first: %s", len(found.beyond), name, found.beyond[0])
        if found.rows_without:
            warn("%d of %d rows are not named among the %s, and get none.", len(found.rows_without), len(self), name)
        return corpus

    def frames(self, i: int, name: str) -> NDArray[Any]:
        """Row i's array in time."""
        row = self._row(i)
        return FrameReader(self._clips.part(range(row, row + 1)), name).whole(0)

    def with_frames(self, name: str, source: Any = None, *, rate: float, pitch: Any = None) -> "Corpus":
        """The corpus with an array in time for each row, such as codes, latents or F0. Time is its last axis.

        Args:
            source: A folder of `<id>.npy`, a text file with a line of numbers for each row, a sequence of arrays or
                files, or a dict by id. Without it, the column `name`.
            rate: The frames a second.
            pitch: How values follow effects on pitch: as `hz` or `midi`, with 0 staying unvoiced; or as labels, by a
                list or a dict that gives each one's label a semitone higher.
        """
        return self._with(with_frames(self._clips, name, source, rate, pitch))

    def map(
        self,
        function: Callable[[dict[str, Any]], Mapping[str, Any]],
        out: PathLike,
        *,
        rate: int | None = None,
        batch_seconds: float = 200,
        device: Any = None,
        channels: int = 1,
        engine: str = "threads",
        ray_address: str | None = None,
    ) -> "Corpus":
        """The corpus with the columns that `function` makes of whole clips. They are kept in the folder `out`.

        Only clips that are new or have changed are run, so calling it again resumes. Ranks share the work.

        Args:
            function: It gets `audio` (batch × channels × samples), `audio_lengths` and `ids` as a dict, and returns a
                dict with a value for each row. A padded array is cut to any `<key>_lengths` beside it.
            rate: By default the corpus's own.
            batch_seconds: The most that rows × longest row may come to. A longer clip comes alone.
            device: None gives NumPy arrays; `cpu` or `cuda` gives PyTorch tensors there.
            channels: 1 averages them, and more copies mono.
            engine: `ray` runs the batches on the cluster at `ray_address`, or else on a Ray that is started here.
        """
        from wavefeed.corpus.mapping.running import mapped  # Parquet is slow to import.

        where = Engine(engine, ray_address, gpus=int(str(device).startswith("cuda")))
        how = {"rate": rate, "channels": channels, "device": device, "skipping": skips_bad_clips(self)}
        return self._with_outputs(*mapped(self._clips, function, as_path(out).absolute(), batch_seconds, where, **how))

    def measure(self, out: PathLike | None = None) -> "Corpus":
        """The corpus with measures of each clip's sound, to filter by. They are kept in the folder `out`, if given.

        The columns are `lufs`, `peak_dbfs`, `bandwidth_hz`, `dc`, `silent_share`, `clipped_share` and
        `channel_correlation`.
        """
        from wavefeed.corpus.mapping.measuring import measured  # Parquet is slow to import.

        folder = None if out is None else as_path(out).absolute()
        return self._with_outputs(*measured(self._clips, folder, skipping=skips_bad_clips(self)))

    def filter(self, x: Any) -> "Corpus":
        """The rows for which a pyarrow expression, or a mask with a boolean for each row, is true."""
        if isinstance(x, pc.Expression):
            try:
                mask = self._clips.evaluate(x)
            except (pa.ArrowException, TypeError) as error:
                cause = str(error).splitlines()[0]
                names = ", ".join(self._clips.names)
                raise WavefeedError(f"Cannot filter by {x}: {cause}. The columns are {names}.") from error
            if mask.type != pa.bool_():
                raise WavefeedError(f"Cannot filter by {x}: it gives {mask.type}, not booleans. Compare it to a value.")
        elif callable(x):
            raise WavefeedError(
                'filter takes no function. Pass an expression, as in filter(pyarrow.compute.field("rate") == 16000), '
                "or a boolean for each row, as in filter([keep(row) for row in corpus.table.to_pylist()])."
            )
        else:
            mask = row_values(self._clips, "mask", x)
            if len(mask) != len(self) or (len(mask) and mask.type != pa.bool_()):
                raise WavefeedError(f"The mask must be {len(self)} booleans, not {len(mask)} of type {mask.type}.")
        return self._with(self._clips.select(np.flatnonzero(mask.cast(pa.bool_()).fill_null(False))))

    def with_column(self, name: str, values: Any) -> "Corpus":
        """The corpus with a column added or replaced, from a value for each row or from a dict by id."""
        column = row_values(self._clips, name, values)
        if name in tables.CORE_COLUMNS[1:]:
            raise WavefeedError(f"Column {name!r} describes the audio and cannot be replaced. Choose another name.")
        if len(column) != len(self):
            raise WavefeedError(f"Column {name!r} needs a list of {len(self)} values, one for each row.")
        if name == "id" and (column.type != pa.string() or len(column.drop_null().unique()) != len(self)):
            raise WavefeedError("Ids must be strings, and differ from each other.")
        return self._with(self._clips.with_column(name, column))

    def with_table(
        self,
        source: Any,
        on: str | int | None = None,
        columns: Mapping[str, int | str] | None = None,
        *,
        encoding: str = "utf-8-sig",
    ) -> "Corpus":
        """The corpus with the columns of a side table. Rows that it does not name get nulls.

        Args:
            source: A file, a pattern or a list of them; a table in memory; a dict by id; or a folder of JSON files.
            on: Its column that has each row's id or file name, by default the one that names most. Or one that the
                corpus has too, such as `speaker`.
            columns: Our column names, mapped to its names or field numbers.
        """
        _check_encoding(encoding)
        reading = Source(Path(), (), _checked_columns(columns), None, encoding, "raise")
        return self._with(with_table(self._clips, source, on, reading))

    def split(
        self, shares: Mapping[str, float], by: str | None = None, seed: int = 0, *, whole_recordings: bool = True
    ) -> dict[str, "Corpus"]:
        """Divide the rows at random. Those that hold the same utterance or come from one recording stay together.

        Args:
            shares: Each part's name and its share of the rows.
            by: Rows with the same value in this column stay together too, as those of one `track` always do.
            whole_recordings: False lets the parts share recordings, as when there is only one.
        """
        whole_recordings = checks.flag("whole_recordings", whole_recordings)
        parts = assign_parts(one_split(self)._clips, shares, by, seed, whole_recordings)
        whole = self.with_column("split", np.array(list(shares))[parts]) if "split" in self._clips.names else self
        return {name: whole.filter(parts == number) for number, name in enumerate(shares)}

    def classes(self, column: str, *, commas: bool = False) -> list[Any]:
        """The column's distinct values, tags or events' labels, sorted. With `commas`, text is a list of tags."""
        own = self._clips.column(column)
        if is_events(own.type):
            return sorted(EventIndex(self._clips, column, may_lack=True).labels)
        values = Tags.of(own).values if commas or is_list(own.type) else own.distinct()
        return sorted(value for value in values if value is not None)

    def pack(
        self,
        out: PathLike,
        *,
        rate: int | None = None,
        channels: int | None = None,
        storage: str = "int16",
        bitrate: int | None = None,
        replace: bool = False,
        engine: str = "threads",
        ray_address: str | None = None,
    ) -> "Corpus":
        """Write every clip into shards in the folder or URL `out`, and return that pack, opened.

        The `storage` is samples, `"int16"` or `"float32"`; or files, `"flac"`, `"opus"` at `bitrate` bits a second, or
        `"original"` for copies of the clips' own.

        Shards that are there already and up to date are kept. A corpus opened with `on_error="skip"` also skips the
        clips that turn out not to decode. With `engine="ray"` the shards are written on the cluster at `ray_address`,
        or else on a Ray that is started here.

        Another corpus's pack is overwritten only with `replace=True`.
        """
        where = Engine(engine, ray_address)
        stored_as = {"rate": rate, "channels": channels, "storage": storage, "bitrate": bitrate}
        return pack_with_progress(self, out, **stored_as, replace=replace, engine=where, progress=None)

    def _row(self, i: int) -> int:
        if (row := checks.whole("The row", i, -len(self))) >= len(self):
            raise WavefeedError(f"There is no row {row} in a corpus of {len(self)} clips.")
        return row % len(self)

    def _with_outputs(self, clips: Clips, skipped: list[Problem]) -> "Corpus":
        log_skipped(skipped)
        corpus = self._with(clips)
        corpus._problems = (*self._problems, *skipped)
        return corpus

    def _with(self, clips: Clips) -> "Corpus":
        corpus = copy.copy(self)
        corpus._clips = clips
        return corpus


def as_corpus(corpus: CorpusLike) -> Corpus:
    if isinstance(corpus, Corpus):
        return corpus
    if isinstance(corpus, list | tuple) and corpus:
        return _joined([as_corpus(part) for part in corpus])
    return Corpus.open(corpus)


def clips_of(corpus: Corpus) -> Clips:
    return corpus._clips


def read_as(corpus: Corpus) -> list[dict[str, str]]:
    """For each path that was opened: its `layout`, and the field that each of our columns came from."""
    return list(corpus._read_as)


def skips_bad_clips(corpus: Corpus) -> bool:
    return corpus._on_error == "skip"


def pack_with_progress(corpus: Corpus, out: PathLike, **options: Any) -> Corpus:
    write_pack(corpus._clips, corpus.problems, pack_folder(out), skipping=skips_bad_clips(corpus), **options)
    pack = Corpus.open(out, on_error=corpus._on_error)
    log_skipped(pack.problems[len(corpus.problems) :])
    return pack


def _check_encoding(encoding: Any) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError) as error:
        raise OptionError("encoding", f'{encoding!r}. Try "utf-8-sig", "cp1252" or "utf-16".', "Unknown") from error


def _checked_columns(columns: Any) -> Mapping[str, int | str]:
    if not isinstance(columns, Mapping | None):
        raise OptionError("columns", f'must map our names to the manifest\'s, as in {{"text": 2}}, not {columns!r}.')
    return dict(columns or {})


def _opened(place: Any, layout: str | None, source_at: Callable[[Path], Source], beside: Reading | None) -> Corpus:
    clips, problems, source, has_all_splits = opened(place, layout, source_at, beside)
    corpus = Corpus(clips, problems, source.on_error)
    corpus._read_as = ({"layout": "table"} | source.read_as,)
    if not has_all_splits:
        return corpus
    if source.pattern:
        raise OptionError("pattern", f"finds files, but {place} holds its clips itself. Use Corpus.with_column.")
    if not source.split_from and "split" in clips.names:
        corpus = corpus.with_column("source_split", corpus.table["split"]).with_column("split", pa.nulls(len(clips)))
    elif source.split_from not in (AUTO, ()):
        name = checks.choice("column of splits", source.split_from[0], clips.names)
        corpus = corpus.with_column("split", splits_in_column(name, clips.column(name).chunked()))
    return in_split(corpus, source.splits, place=place) if source.splits else corpus


def with_matched_events(corpus: Corpus, name: str, source: Any, reading: Reading) -> tuple[Corpus, Matched]:
    if (
        not isinstance(name, str)
        or not name
        or name in set(corpus._clips.names) - set(event_names(corpus._clips.stored))
    ):
        raise WavefeedError(f"Events need a name that no other kind of column has, not {name!r}.")
    found = remembered_match(corpus._clips, name, source, reading)
    return corpus._with(found.clips), found


def as_audio(given: CorpusLike) -> Corpus:
    """MAESTRO opens as its MIDI files. A task for audio gets the recordings beside them, with their notes as events."""
    corpus = as_corpus(given)
    if "audio_filename" not in corpus._clips.names or not corpus._clips.holds_notes().all():
        return corpus
    table = corpus.table
    names = zip(table["path"].to_pylist(), table["audio_filename"].to_pylist(), strict=True)
    paths = [str(Path(path).with_name(Path(str(audio)).name)) for path, audio in names]
    table = table.drop_columns(list(tables.CORE_COLUMNS[1:])).append_column("path", [paths])
    return Corpus.open(table, on_error=corpus._on_error, sustain=corpus._sustain)


def in_split(
    corpus: Corpus, split: str | Sequence[str], *, unnamed: str | None = None, place: object = "The corpus"
) -> Corpus:
    """Rows without a split count as `unnamed`."""
    clips = corpus._clips
    wanted = wanted_splits(split)
    splits = clips.column("split").chunked() if "split" in clips.names else repeated(None, len(clips))
    if "track" in clips.names:
        renamed = with_validation_split(splits, clips.column("track").chunked(), wanted)
        if renamed is not splits:
            corpus = corpus.with_column("split", renamed)
            splits = renamed

    def paths() -> Values:
        written = clips.column("path").chunked()
        is_held = pc.or_(pc.ends_with(written, in_memory.NAME.name), clips.lacks_audio())
        return pc.if_else(is_held, None, written) if pc.any(is_held).as_py() else written

    def parts(rows: Flags) -> list[Values]:
        names = [name for name in ("start", "frames", "stem", tables.CHANNEL_COLUMN) if name in clips.names]
        return [clips.column(name).chunked().filter(rows) for name in names]

    named = texts(splits).fill_null(unnamed) if unnamed else texts(splits)
    is_wanted = rows_in_splits(place, named, wanted, paths, parts)
    return corpus if is_wanted.all() else corpus.filter(is_wanted)


def _splits(corpus: Corpus) -> list[Any]:
    return corpus._clips.column("split").distinct() if "split" in corpus._clips.names else [None]


def _joined(parts: list[Corpus], *, nested: bool = True) -> Corpus:
    """Weights count each part as one corpus if `nested`, or else as all those that it was joined from."""
    if len(parts) == 1:
        return parts[0]
    members: list[int] = []
    for part in parts:
        before = max(members, default=-1) + 1
        members += [before + (0 if nested else member) for member in part._clips.members]
    clips = Clips.joined([part._clips for part in parts], members)
    if (ids := clips.column("id")).may_repeat():
        listed = [name for some in ids.slices() for name in some.to_pylist()]
        clips = clips.with_column("id", pa.array(tables.unique_ids(listed), pa.string()))
    problems = dict.fromkeys(problem for part in parts for problem in part.problems)
    corpus = Corpus(clips, list(problems), "skip" if all(map(skips_bad_clips, parts)) else "raise")
    corpus._read_as = tuple(each for part in parts for each in part._read_as)
    return corpus


def _is_mixed(corpus: Corpus) -> bool:
    return len({"train" if name == ALL else split_family(str(name or "train")) for name in _splits(corpus)}) > 1


def one_split(given: CorpusLike) -> Corpus:
    """The corpus, unless it would mix training and test data."""
    corpus = as_corpus(given)
    if _is_mixed(corpus):
        splits = sorted(str(name or "train (unnamed)") for name in _splits(corpus))
        raise WavefeedError(
            f"The corpus has several splits: {', '.join(splits)}. Choose one with {argument('split')} as you open it, "
            f"or merge them on purpose with a list of them or {argument('split', ALL)}."
        )
    return corpus
