"""Audio with lists of `name text` at any depth, as in MLS, AISHELL, CMU ARCTIC and JSUT. Ids are as in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wavefeed.corpus.formats.folder import speakers_of
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.corpus.parsing.walking import files_in, folder_of, name_of, places_in
from wavefeed.errors import Problem
from wavefeed.media.decode import AUDIO_SUFFIXES

TRANSCRIPT_LISTS = re.compile(
    r"(?:.*(?:transcri|prompts|line_index).*\.(?:txt|tsv|csv)|(?:trans|text|content)\.txt|prompts|text"
    r"|txt\.done\.data|metadata\.csv)",
    re.IGNORECASE,
)
_ENDINGS = (".txt", ".tsv", ".csv", ".data", "prompts", "text")
_FESTIVAL_LINE = re.compile(r'\(\s*(\S+)\s+"(.*)"\s*\)')
_LINE = re.compile(r"([^\t|]+?)[\t|](.*)|([^\s:]+)(?:[\s:](.*))?")
_TIMES = re.compile(r"\d+(?:\.\d+)?\s+\d+\.\d+(?:\s|$)")
_SPEAKER = re.compile(r"/(\d+)_\d+_\d{6}\.\w+$|/cmu_us_(\w+)_arctic/")  # In MLS and CMU ARCTIC.
_GLOSSED = re.compile(r"(?:[\u4e00-\u9fff]+ [a-z]+\d\s*){2,}")  # AISHELL-3 has characters and pinyin in turns.


class _Said(NamedTuple):
    file: Path
    line: int
    text: str | None  # None if the line has further fields.


class TranscriptLists(Layout):
    name = "transcripts"

    def recognises(self, source: Source) -> bool:
        lists = [file for file in source.some_others if TRANSCRIPT_LISTS.fullmatch(file.name)][:16]
        if not lists or not source.first_audio or source.columns:
            return False
        stems = {name_of(place).rpartition("/")[2] for place in places_in(source.path, AUDIO_SUFFIXES)[1]}
        for file in (file for file in lists if file.stem not in stems):
            lines = [_parsed(file, line) for _, line in source.first_lines(file)]
            if 2 * sum(bool(text) for _, text in lines) > len(lines) and not stems.isdisjoint(dict(lines)):
                # A few transcripts among much other audio make no corpus of speech.
                return 3 * sum(each.read_bytes().count(b"\n") + 1 for each in _lists(source)) >= len(stems)
        return False

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("audio with lists of transcripts")
        said: dict[str, list[_Said]] = {}
        for file in _lists(source):
            for number, line in source.lines(file):
                name, text = _parsed(file, line)
                said.setdefault(name, []).append(_Said(file, number, text))
        files = files_in(source.path, AUDIO_SUFFIXES)
        columns = speakers_of(source.places_of(folder_of(name) for _, name in files))
        for audio, name in files:
            if not (nearest := _nearest(audio, said.get(audio.stem, []))):
                source.problems.append(Problem(str(audio), None, "has no transcript, and was left out.", name))
            elif (first := nearest[0]).text is None:
                source.reject(first.file, first.line, "has more than a name and a text. Add it with with_table.")
            elif rival := next((each for each in nearest if each.text != first.text), None):
                cause = f"gives {audio.stem} another text than {rival.file}:{rival.line} does. Remove one."
                source.reject(first.file, first.line, cause)
            else:
                source.read_as["text"] = first.file.name
                speaker = {"speaker": found[1] or found[2]} if (found := _SPEAKER.search(str(audio.absolute()))) else {}
                yield {"id": name, "path": audio, "text": first.text} | columns[folder_of(name)] | speaker


def _lists(source: Source) -> list[Path]:
    return [file for file, _ in files_in(source.path, _ENDINGS) if TRANSCRIPT_LISTS.fullmatch(file.name)]


def _parsed(file: Path, line: str) -> tuple[str, str | None]:
    """The clip's name without folders or suffix, and its text."""
    found = _FESTIVAL_LINE.fullmatch(line.strip()) or _LINE.fullmatch(line.strip())
    name, text = [*(part.strip() for part in found.groups() if part is not None), ""][:2] if found else ("", "")
    name = name.replace("\\", "/").rpartition("/")[2]
    fields = [field.strip() for field in re.split(r"[\t|]", text) if field.strip()] or [""]
    # LJSpeech's form has the text as written, and then spelt out.
    is_normalised = len(fields) == 2 and file.name == "metadata.csv" and all(" " in field for field in fields)
    is_text = (len(fields) == 1 or is_normalised) and not _TIMES.match(text) and not _GLOSSED.fullmatch(text)
    return name_of(name) if name.lower().endswith(LISTED_SUFFIXES) else name, fields[-1] if is_text else None


def _nearest(audio: Path, said: list[_Said]) -> list[_Said]:
    """Names may start anew for each speaker or split, which then has a list of its own."""
    if len(said) < 2:
        return said
    shared = [len(os.path.commonpath([audio, each.file])) for each in said]
    most = max(shared)
    return [each for each, count in zip(said, shared, strict=True) if count == most]
