"""Sets for tagging and for speakers, whose labels lie in a sheet or a list beside their audio.

Opened as a folder, each has the ids and the order that `folder` would give it.
"""

import csv
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from wavefeed.corpus.formats.folder import AudioFolder
from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.errors import Problem, WavefeedError, argument
from wavefeed.stores.tables.values import listed

_SPEECH_COMMANDS_LISTS = {"validation_list.txt": "dev", "testing_list.txt": "test"}
_VOXCELEB = re.compile(r"(?:^|/)(id\d{5})/([\w-]{11})/\d{5}\.\w+$")


class Sheet(Layout):
    """A CSV with a row for each audio file, which it names without its folder."""

    header: ClassVar[tuple[str, ...]]  # Its first columns. The very first names the file.
    patterns: ClassVar[tuple[str, ...]]
    lists: ClassVar[tuple[str, ...]] = ()  # Columns of comma-separated tags.
    renamed: ClassVar[dict[str, str]] = {}
    may_lack_audio: ClassVar[bool] = False

    def recognises(self, source: Source) -> bool:
        return not source.columns and bool(self._sheets(source)) and bool(self._audio_source(source).first_audio)

    def rows(self, source: Source) -> Iterator[Row]:
        if not (sheets := self._sheets(source)):
            raise WavefeedError(f"{source.path}: has no CSV that starts with the columns {', '.join(self.header)}.")
        records = [record for sheet in sheets for record in self._records(source, sheet)]
        files = AudioFolder().rows(self._audio_source(source))
        by_key = {self._key(record.pop(self.header[0])): record for record in records}
        found = set()
        for row, file in ((row, row["path"]) for row in files):
            key = next((key for key in self._keys_of(Path(file).stem) if key in by_key), None)
            if key is not None:
                found.add(key)
                row.pop("label", None)  # The sheet has the labels.
                yield (row if source.path.is_dir() else {"path": file}) | by_key[key]
            elif source.path.is_dir():
                source.problems.append(Problem(file, None, f"has no row in {sheets[0].name}, and was left out."))
        for key in (key for key in by_key if key not in found):
            sheet, line = by_key[key]["_origin"]
            cause = f"there is no audio for {key}. Download it, or give {argument('audio_root')}."
            problem = Problem(str(sheet), line, cause, key)
            (source.problems.append if self.may_lack_audio else source.report)(problem)

    def _key(self, written: str) -> str:
        return written.removesuffix(".wav")

    def _keys_of(self, stem: str) -> list[str]:
        return [stem]

    def _split_of(self, sheet: Path) -> Row:
        return {}

    def _sheets(self, source: Source) -> list[Path]:
        files = _found(source, *self.patterns) if source.path.is_dir() else [source.path]
        return [file for file in files if any(self._names(line) for _, line in list(source.first_lines(file))[:3])]

    def _names(self, line: str) -> list[str]:
        names = list(map(delimited.column_name, line.removeprefix("#").split(",")))
        return names if tuple(names[: len(self.header)]) == self.header else []

    def _audio_source(self, source: Source) -> Source:
        """A sheet lies beside its audio, or in a folder of its own beside it."""
        if source.path.is_dir() and not source.audio_root:
            return source
        near = dataclasses.replace(source, path=source.audio_root or source.path.absolute().parent)
        is_apart = re.search("meta|ground_truth|csv", near.path.name.lower()) and not source.audio_root
        return dataclasses.replace(near, path=near.path.parent) if is_apart else near

    def _records(self, source: Source, sheet: Path) -> list[Row]:
        names: list[str] = []
        records: list[Row] = []
        for number, line in source.lines(sheet):
            if not names:
                names = [self.renamed.get(name, name) for name in self._names(line)]
            elif len(fields := next(csv.reader([line], skipinitialspace=True))) != len(names):
                source.reject(
                    sheet, number, f"has {len(fields)} fields, but the header has {len(names)}. Mend the line."
                )
            else:
                records.append(
                    self._split_of(sheet) | dict(zip(names, fields, strict=True)) | {"_origin": (sheet, number)}
                )
        for name in names[1:]:
            written = [record[name] for record in records]
            values = (
                [text.split(",") for text in written] if name in self.lists else listed(delimited.as_numbers(written))
            )
            for record, value in zip(records, values, strict=True):
                record[name] = value
        return records


class Esc50(Sheet):
    name = "esc50"
    header = ("filename", "fold", "target", "category")
    patterns = ("meta/esc50.csv", "esc50.csv")


class UrbanSound8K(Sheet):
    name = "urbansound8k"
    header = ("slice_file_name", "fsid", "start", "end")
    patterns = ("metadata/urbansound8k.csv", "urbansound8k.csv")
    renamed: ClassVar = {"start": "source_start", "end": "source_end"}  # They are times in the uncut recording.


class Fsd50K(Sheet):
    name = "fsd50k"
    header = ("fname", "labels", "mids")
    patterns = ("*ground_truth/*.csv", "dev.csv", "eval.csv")
    lists = ("labels", "mids")

    def _split_of(self, sheet: Path) -> Row:
        return {"split": "test"} if sheet.stem == "eval" else {}


class AudioSet(Sheet):
    name = "audioset"
    header = ("ytid", "start_seconds", "end_seconds", "positive_labels")
    patterns = ("*segments.csv", "*/*segments.csv")
    lists = ("positive_labels",)
    may_lack_audio = True  # Videos disappear.

    def _keys_of(self, stem: str) -> list[str]:
        """Downloaders add the times to a video's 11 characters, or put a Y before them."""
        return [stem[:11], stem.removeprefix("Y")[:11]]

    def _split_of(self, sheet: Path) -> Row:
        if "eval" in sheet.stem:
            return {"split": "test"}
        return {"split": "train-unbalanced" if "unbalanced" in sheet.stem else "train-balanced"}


class SpeechCommands(AudioFolder):
    name = "speech_commands"

    def recognises(self, source: Source) -> bool:
        return len(_found(source, *_SPEECH_COMMANDS_LISTS)) == len(_SPEECH_COMMANDS_LISTS)

    def rows(self, source: Source) -> Iterator[Row]:
        lists = {file: _SPEECH_COMMANDS_LISTS[file.name.lower()] for file in _found(source, *_SPEECH_COMMANDS_LISTS)}
        splits = {
            Path(line.strip()).parts[-2:]: split for file, split in lists.items() for _, line in source.lines(file)
        }
        for row in super().rows(source):
            word, name = Path(row["path"]).parts[-2:]
            if word == "_background_noise_":
                yield row | {"label": word, "split": "background"}
            else:
                yield row | {
                    "label": word,
                    "speaker": name.partition("_")[0],
                    "split": splits.get((word, name), "train"),
                }


class VoxCeleb(AudioFolder):
    name = "voxceleb"

    def recognises(self, source: Source) -> bool:
        return source.path.is_dir() and bool(_VOXCELEB.search(str(source.first_audio)))

    def rows(self, source: Source) -> Iterator[Row]:
        for row in super().rows(source):
            found, archive = _VOXCELEB.search(row["path"]), re.search(r"vox[12]_(dev|test)_", row["id"])
            yield (
                row
                | ({"label": found[1], "speaker": found[1], "video": found[2]} if found else {})
                | ({"split": archive[1]} if archive else {})
            )


def _found(source: Source, *patterns: str) -> list[Path]:
    """In the folder, or in the one that it wraps."""
    folders = source.children(source.path)[1]
    inner = source.path / folders[0] if len(folders) == 1 else None
    return source.files(*patterns) or (source.files(*patterns, folder=inner) if inner else [])
