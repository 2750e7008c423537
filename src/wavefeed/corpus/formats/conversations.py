"""JSON Lines of chat messages. The rows have no audio of their own: the column `audios` lists each one's files."""

import re
from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.formats.table import splits_of_each
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.conversations import AUDIO_KEYS, AUDIOS, MESSAGE_KEYS, MESSAGES, conversation_of
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.listing import NO_AUDIO

_TURNS = re.compile(rf'"({"|".join(MESSAGE_KEYS)})"\s*:\s*\[\s*\{{')


class Conversations(Layout):
    name = "conversations"

    def recognises(self, source: Source) -> bool:
        """Where each row has one file in a column of paths, that is its own audio, as in any table."""
        return any(
            json_lines.is_one_list(source, manifest)
            or not all(_has_one_file(json_lines.parsed(line)) for _, line in source.lines(manifest))
            for manifest in _manifests(source)
        )

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("a list of conversations")
        for manifest, split in splits_of_each(source, _manifests(source)).items():
            for line, record in json_lines.objects_or_items(source, manifest):
                try:
                    row = _in_one_form(source, manifest, record)
                except ValueError as error:
                    source.reject(manifest, line, str(error))
                    continue
                row |= {name: str(row[name]) for name in ("id", "speaker", "text") if row.get(name) is not None}
                row["id"] = row.get("id") or f"{manifest.stem}/{line}"
                yield split | row | {"path": manifest, "_origin": (manifest, line), "_decoder": NO_AUDIO}


def _manifests(source: Source) -> list[Path]:
    files = source.files("*.jsonl", "*.json", "*.jsonl.gz") if source.path.is_dir() else [source.path]
    return [file for file in files[:256] if _TURNS.search("".join(line for _, line in source.first_lines(file)))]


def _has_one_file(record: Row | None) -> bool:
    return record is None or any(isinstance(record.get(key), str) and record[key] for key in ALIASES["path"])


def _in_one_form(source: Source, manifest: Path, record: Row) -> Row:
    key = next((key for key in MESSAGE_KEYS if key in record), MESSAGES)
    messages, named = conversation_of(record.pop(key, None))
    given: object = next(filter(None, [record.pop(name, None) for name in (*AUDIO_KEYS, *ALIASES["path"])]), [])
    beside = given if isinstance(given, list) else [given]
    if named.count(None) != len(beside) and (None in named or not named):
        raise ValueError(
            f"marks {named.count(None)} audio(s) in its messages, but lists {len(beside)}. Write <|audio|> for each."
        )
    others = iter(beside)
    paths = [path or next(others) for path in named]
    if not all(isinstance(path, str) and path and "://" not in path for path in paths):
        raise ValueError("has audio that is no path on this machine. Save it as a file, and name that.")
    return record | {MESSAGES: messages, AUDIOS: [_located(source, manifest, str(path)) for path in paths]}


def _located(source: Source, manifest: Path, written: str) -> str:
    path, mark, times = written.partition("#t=")
    if not (file := source.locate(path, manifest.parent).absolute()).is_file():
        raise ValueError(f"names {file}, which is no file. Correct the path, or give audio_root.")
    return f"{file}{mark}{times}"
