"""Audio with its text in files beside it: LibriSpeech, LibriTTS, VCTK, and any `.txt` or `.lab` for each clip."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

from wavefeed.corpus.formats.folder import AUDIO_FOLDERS, speakers_of
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.walking import files_in, folder_of
from wavefeed.errors import BadFileError, Problem
from wavefeed.media.decode import AUDIO_SUFFIXES

_SUBSET = re.compile(r"(?:train|dev|test)-[\w-]+")
_TEXT_FOLDERS = ("txt", "text", "texts", "transcript", "transcripts", "transcriptions", "lab")
_TIMED_LINE = re.compile(r"\s*[\d.]+\s+[\d.]+\s+\S")
_TAGS = re.compile(r"[\w-]+(?:[,;|][\w -]*\w)+|(?:[\w-]+(?: [\w-]+)?[,;] ){2,}[\w-]+(?: [\w-]+)?", re.ASCII)
_LINES_OF_DATA = (
    re.compile(r"[\w-]+", re.ASCII),  # A tag.
    re.compile(r"[a-z_]+ ?[:=].*"),
    re.compile(r"[^\s,;]+(?:[\t,;]+[^\s,;]+)+|[-\d.\s]+"),
)


class LibriSpeech(Layout):
    name = "librispeech"

    def recognises(self, source: Source) -> bool:
        lists = (audio.with_name(f"{audio.stem.rpartition('-')[0]}.trans.txt") for audio in source.some_audio)
        return any(file.is_file() for file in lists)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("LibriSpeech")
        listed = set()
        for manifest, _ in files_in(source.path, [".trans.txt"]):
            for number, line in source.lines(manifest):
                name, text = [*line.split(maxsplit=1), ""][:2]
                listed.add(name)
                row = {"id": name, "path": manifest.parent / f"{name}.flac", "text": text.strip(), "_any_suffix": True}
                yield row | _reader_of(manifest, name.split("-")) | {"_origin": (manifest, number)}
        for file, _ in files_in(source.path, AUDIO_SUFFIXES):
            if file.stem not in listed:
                source.problems.append(Problem(str(file), None, "has no transcript, and was left out.", file.stem))


class _Sidecars(Layout):
    """A clip without text is listed and left out, since VCTK itself has some."""

    def recognises(self, source: Source) -> bool:
        files = [file for audio in source.some_audio if (file := self._text_file(audio))]
        if not files or 3 * len(files) < len(source.some_audio):
            return False
        heads = [[line.strip() for _, line in source.first_lines(file)] for file in files[:32]]
        is_two_words = len(heads) == 1 and len(" ".join(heads[0]).split()) == 2
        return is_two_words or 2 * sum(map(_are_tags_or_fields, heads)) <= len(heads)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("audio with text files")
        files = files_in(source.path, AUDIO_SUFFIXES)
        columns = speakers_of(source.places_of(folder_of(name) for _, name in files))
        for audio, name in files:
            if (file := self._text_file(audio)) is None:
                source.problems.append(Problem(str(audio), None, "has no transcript, and was left out.", name))
            elif (text := _text_of(source, file)) is not None:
                yield {"id": name, "path": audio, "text": text} | self._columns(source, audio, columns[folder_of(name)])

    def _text_file(self, audio: Path) -> Path | None:
        return next(filter(Path.is_file, self._text_files(audio)), None)

    @abstractmethod
    def _text_files(self, audio: Path) -> Iterable[Path]: ...

    def _columns(self, source: Source, audio: Path, of_folder: Row) -> Row:
        return of_folder


class Sidecars(_Sidecars):
    name = "sidecars"

    def _text_files(self, audio: Path) -> Iterable[Path]:
        yield from (audio.with_suffix(suffix) for suffix in (".txt", ".lab", ".TXT", ".LAB", f"{audio.suffix}.txt"))
        for folder in (folder for folder in audio.parents[:3] if folder.name.lower() in AUDIO_FOLDERS):
            for twin in (folder.with_name(name) / audio.relative_to(folder) for name in _TEXT_FOLDERS):
                yield from (twin.with_suffix(suffix) for suffix in (".txt", ".lab"))


class LibriTTS(_Sidecars):
    name = "libritts"

    def _text_files(self, audio: Path) -> Iterable[Path]:
        return [audio.with_suffix(".normalized.txt")]

    def _columns(self, source: Source, audio: Path, of_folder: Row) -> Row:
        original = audio.with_suffix(".original.txt")
        raw = {"raw_text": _text_of(source, original)} if original.is_file() else {}
        return {"id": audio.stem, **raw, **_reader_of(audio, audio.stem.split("_"))}


class Vctk(_Sidecars):
    name = "vctk"

    def _text_files(self, audio: Path) -> Iterable[Path]:
        root = audio.absolute().parent.parent.parent
        return [root / "txt" / audio.parent.name / f"{audio.stem.partition('_mic')[0]}.txt"]

    def _columns(self, source: Source, audio: Path, of_folder: Row) -> Row:
        microphone = re.search(r"_(mic\d)$", audio.stem)
        return {"id": audio.stem, "speaker": audio.parent.name} | ({"mic": microphone[1]} if microphone else {})


def _reader_of(file: Path, numbers: list[str]) -> Row:
    subset = file.absolute().parent.parent.parent.name
    split = {"split": subset} if _SUBSET.fullmatch(subset) else {}
    return dict(zip(("speaker", "chapter"), numbers, strict=False)) | split


def _are_tags_or_fields(lines: list[str]) -> bool:
    if len(lines) == 1:
        return bool(_TAGS.fullmatch(lines[0]))
    return bool(lines) and any(all(map(pattern.fullmatch, lines)) for pattern in _LINES_OF_DATA)


def _text_of(source: Source, file: Path) -> str | None:
    try:
        lines = [line.strip() for _, line in source.lines(file)]
    except BadFileError as error:
        source.report(error.args[0])
        return None
    if lines and all(map(_TIMED_LINE.match, lines)) and (len(lines) > 1 or "\t" in lines[0]):
        source.reject(file, 1, 'holds timed labels, not a transcript. Open the audio with layout="folder".')
        return None
    is_timit = len(lines) == 1 and re.match(r"0 \d{4,} \S", lines[0])  # Its text follows the first and the last sample.
    return lines[0].split(maxsplit=2)[2] if is_timit else " ".join(lines)
