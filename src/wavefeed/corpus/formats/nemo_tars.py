"""NeMo's tarred sets: numbered tars of audio, and JSON lines beside them that name each member and its `shard_id`."""

import math
import re
from typing import Any

from wavefeed.corpus.formats.members import Members, columns_of, lay
from wavefeed.corpus.formats.tarred import (
    TarFiles,
    TarLayout,
    named_files,
    named_tars,
    names_a_folder,
    records,
    split_named_by,
)
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.layout import Row, Source, Window
from wavefeed.errors import Problem, WavefeedError
from wavefeed.system.finding import Located

_USUAL_NAME = "tarred_audio_manifest.json"
_SHARDED_FOLDER = "/sharded_manifests"
_ENDINGS = (".json", ".jsonl")
_NUMBER = re.compile(r"(\d+)\.(?:tar|jsonl?)$")
_REPEAT = re.compile(r"-sub\d+(?=(\.\w+)?$)")  # Marks a further line for a member that the tar holds once.
_HEAD_BYTES = 1 << 16
_MOST_CANDIDATES = 8
_BLOCK_LINES = 8192

_Line = tuple[int, str, str | None, float | None, Window, Row]  # Its member, file, split, offset, window and values.


class NeMoTars(TarLayout):
    name = "nemo_tars"

    def files(self, source: Source) -> TarFiles:
        if tars := named_tars(source):
            homes = dict.fromkeys(map(_home, tars))
            manifests = [manifest for home in homes for manifest in _manifests_in(source, home)]
        elif (manifests := named_files(source)) and _lists_members(source, manifests[0]):
            homes = dict.fromkeys(map(_home, manifests))
            tars = [file for home in homes for file in source.finder.files_in(home) if file.name.endswith(".tar")]
            if manifests[0].folder.location.endswith(_SHARDED_FOLDER):
                numbers = set(map(_number, manifests))
                tars = [tar for tar in tars if _number(tar) in numbers]
        return TarFiles(tars if manifests else [], manifests)

    def collect(self, source: Source, members: Members) -> None:
        tars, manifests = self.files(source)
        wants_all = names_a_folder(source) or not named_tars(source)
        for home in dict.fromkeys(map(_home, tars)):
            own = [tar for tar in tars if _home(tar) == home]
            if listing := [manifest for manifest in manifests if _home(manifest) == home]:
                _collect(source, members, own, listing, wants_all=wants_all)
            else:
                source.report(Problem(home, None, f"has tars, but no manifest. Restore its {_USUAL_NAME}."))


def _home(file: Located) -> str:
    return file.folder.location.removesuffix(_SHARDED_FOLDER)


def _number(file: Located) -> int | None:
    return int(found[1]) if (found := _NUMBER.search(file.name)) else None


def _manifests_in(source: Source, home: str) -> list[Located]:
    files = [file for file in source.finder.files_in(home) if file.name.endswith(_ENDINGS)]
    if not source.finder.files_in(home):  # It cannot be listed.
        files = source.finder.optional(f"{home}/{_USUAL_NAME}")
    files = [file for file in files if file.name == _USUAL_NAME] or files[:_MOST_CANDIDATES]
    if len(found := [file for file in files if _lists_members(source, file)]) > 1:
        raise WavefeedError(f"{home}: holds several manifests ({', '.join(file.name for file in found)}). Open one.")
    sharded = [] if found else source.finder.files_in(home + _SHARDED_FOLDER)
    return found or sorted((file for file in sharded if file.name.endswith(_ENDINGS)), key=lambda f: _number(f) or 0)


def _lists_members(source: Source, manifest: Located) -> bool:
    if manifest.status is None or not manifest.name.endswith(_ENDINGS):
        return False
    head = manifest.folder.read(manifest.name, min(_HEAD_BYTES, manifest.status.bytes))
    first = json_lines.parsed(head.decode(source.encoding, "replace").lstrip().partition("\n")[0]) or {}
    return manifest.name == _USUAL_NAME or {"audio_filepath", "shard_id"} <= first.keys()


def _collect(
    source: Source, members: Members, tars: list[Located], manifests: list[Located], *, wants_all: bool
) -> None:
    """Unless it `wants_all`, the lines of other shards are left out: a pattern may name just a few."""
    splits = {_number(tar): split_named_by(source, tar) for tar in tars}
    if len(splits) < len(tars):
        raise WavefeedError(f"{tars[0].folder}: has tars whose names end in no number, or in the same. Rename them.")
    shards = {
        _number(own.tar): dict(zip((name.removeprefix("./") for name in own.names), own.numbers, strict=True))
        for own in members.read(tars)
    }
    shard_of = {name: number for number, own in shards.items() for name in own}
    unlisted = set(shards)
    for manifest in manifests:
        if (lines := records(source, manifest)) is None:
            unlisted.discard(_number(manifest))  # One problem is enough for a shard.
            continue
        block: list[_Line] = []
        for line, record in lines:
            if record is None or record.get("_skipme"):
                continue
            written = str(record.pop("audio_filepath", ""))
            name = written if written in shard_of else _REPEAT.sub("", written)
            try:
                shard = shard_of.get(name) if record.get("shard_id") is None else _shard(record["shard_id"])
                unlisted.discard(shard)
                if shard not in shards and (shard in splits or not wants_all):  # A bad tar has been reported.
                    continue
                if shard not in shards:
                    place = "none of the tars" if shard is None else f"shard {shard}, whose tar is missing"
                    raise ValueError(f"lies in {place}. Restore it")
                if (member := shards[shard].get(name, -1)) < 0:
                    raise ValueError(f"is no audio file in the tar of shard {shard}. Correct the name")
                block.append((member, written, splits[shard].get("split"), *_times(record), record))
            except (ValueError, TypeError) as error:
                source.report(Problem(str(manifest), line, f"{written} {error}."))
            if len(block) == _BLOCK_LINES:
                _add(source, members, manifest, block)
                block = []
        _add(source, members, manifest, block)
    _report_unlisted(source, [tar for tar in tars if _number(tar) in unlisted], manifests)


def _report_unlisted(source: Source, tars: list[Located], manifests: list[Located]) -> None:
    """Only a lost manifest is an error: one that was filtered may well keep nothing of a tar."""
    is_sharded = manifests[0].folder.location.endswith(_SHARDED_FOLDER)
    numbers = set(map(_number, manifests))
    for tar in tars:
        if is_sharded and _number(tar) not in numbers:
            source.report(Problem(str(tar), None, f"has no manifest in {manifests[0].folder.location}. Restore it."))
        else:
            source.problems.append(Problem(str(tar), None, "has no clip that the manifest lists, and was left out."))


def _shard(written: Any) -> int:
    try:
        return int(written)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"has the shard_id {written!r}. Write its tar's number") from None


def _times(record: Row) -> tuple[float | None, Window]:
    offset = record.pop("offset", None)
    duration = record.get("duration")
    try:
        start = float(offset or 0)
        if not math.isfinite(start + float(duration or 0)):
            raise ValueError
        window = Window(start, start + float(duration) if duration else math.nan, not start)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("has a time that is no number. Write seconds with a point, as in 1.5") from None
    return None if offset is None else start, window


def _add(source: Source, members: Members, manifest: Located, block: list[_Line]) -> None:
    if not block:
        return
    numbers, files, splits, starts, windows, records = map(list, zip(*block, strict=True))
    columns: dict[str, list[Any]] = {}
    for name, values in (("split", splits), *columns_of(source, str(manifest), records).items(), ("start", starts)):
        lay(columns, name, values, range(len(block)), len(block))
    given = columns.get("id") or [None] * len(block)
    columns["id"] = [own or file.rsplit(".", 1)[0] for own, file in zip(given, files, strict=True)]
    members.add(numbers, columns, windows)
