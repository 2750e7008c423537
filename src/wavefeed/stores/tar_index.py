"""What a tar holds, found once and kept in the cache or beside the tar. docs/formats.md describes the file."""

import contextlib
import hashlib
import json
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, get_args

import pyarrow as pa

from wavefeed.errors import BadFileError, Problem, WavefeedError
from wavefeed.media.decode import AUDIO_SUFFIXES, probe, within_limits
from wavefeed.media.info import BadMediaError, Decoder
from wavefeed.media.sources import Embedded
from wavefeed.system import cache
from wavefeed.system.clients import DeniedError
from wavefeed.system.files import cache_folder
from wavefeed.system.finding import Located
from wavefeed.system.folders import Listed
from wavefeed.system.headers import NewerFormatError, read_header
from wavefeed.system.remote import RemoteFolder
from wavefeed.system.sealed import read_sealed, write_sealed
from wavefeed.system.threads import working_on

FORMAT_VERSION = 1
INDEX_SUFFIX = ".wavefeed-index"
CHECKED_BYTES = 1 << 20  # Of each member. A window of a long recording should not cost reading all of it.
MOST_TEXT_BYTES = 1 << 20

_AUDIO_SUFFIXES = AUDIO_SUFFIXES | {".original"}  # Lhotse's name for audio that it has kept in its format.
_TEXT_SUFFIXES = (".txt", ".text", ".lab", ".cls", ".json")
_REMEDY = "Run wavefeed.index_tars again, or remove the index."
_SCHEMA = pa.schema(
    [
        ("name", pa.binary()),  # Names need not be UTF-8.
        *((name, pa.int64()) for name in ("offset", "bytes", "crc32", "whole_crc32", "rate", "channels", "frames")),
        ("decoder", pa.string()),
        ("fault", pa.string()),
        ("content", pa.binary()),
    ]
)


class TarIndex(NamedTuple):
    """The `header` has the tar's `bytes`, `sha256`, `stamp` and `url`, and any `fault` of the whole tar."""

    header: dict[str, Any]
    members: pa.Table


def index_of(tar: Located) -> TarIndex:
    """From the cache, from beside the tar, or else from the tar itself. Raises BadFileError."""
    if not (index := _cached(tar)):
        index = _remembered(tar, _stored(tar) or _scanned(tar))
    if index.header["fault"]:
        raise _bad(tar, index.header["fault"])
    return index


def store_index(tar: Located) -> str | None:
    """Write the index beside the tar, unless the one there is known to be up to date. Returns the tar's fault."""
    cached = _cached(tar)
    stored = None
    with contextlib.suppress(BadFileError):
        stored = _stored(tar)
    if stored is None or not _is_checked(tar, stored):
        stored = cached or _remembered(tar, _scanned(tar))
        with tar.folder.editing(tar.name + INDEX_SUFFIX) as file:
            _write(file, stored)
    fault: str | None = stored.header["fault"]
    return fault


def continued_crc32(file: BinaryIO, size_bytes: int, crc32: int) -> int:
    """The checksum after that many more bytes of the file."""
    for left_bytes in range(size_bytes, 0, -CHECKED_BYTES):
        crc32 = zlib.crc32(file.read(min(left_bytes, CHECKED_BYTES)), crc32)
    return crc32


def _is_checked(tar: Located, index: TarIndex) -> bool:
    """Whether stamps tell a change. A copy at another URL is checked only when fetched, so that opening need not."""
    return bool(tar.folder.is_local or index.header["url"] == str(tar))


def _cache_file(tar: Located) -> Path:
    if tar.status is None:
        raise _bad(tar, "does not exist. Restore it, or correct the pattern.")
    name = hashlib.blake2b(ascii((FORMAT_VERSION, str(tar), tar.status)).encode(), digest_size=16).hexdigest()
    return cache_folder() / "tars" / f"{name}{INDEX_SUFFIX}"


def _cached(tar: Located) -> TarIndex | None:
    file = _cache_file(tar)
    with contextlib.suppress(OSError, WavefeedError):  # A lost cache costs only time.
        return _parsed(str(file), file.read_bytes())
    return None


def _remembered(tar: Located, index: TarIndex) -> TarIndex:
    if _is_checked(tar, index):
        with contextlib.suppress(WavefeedError):
            _write(_cache_file(tar), index)
    return index


def _stored(tar: Located) -> TarIndex | None:
    assert tar.status is not None
    try:
        index = _parsed(f"{tar}{INDEX_SUFFIX}", tar.folder.read(tar.name + INDEX_SUFFIX))
    except (FileNotFoundError, DeniedError):
        return None
    listed = Listed(tar.name, index.header["sha256"], index.header["bytes"])
    is_suspect = index.header["stamp"] != tar.status.stamp and _is_checked(tar, index)  # Or just copied.
    if listed.bytes != tar.status.bytes or (is_suspect and not tar.folder.is_intact(listed)):
        sizes = f"it has {tar.status.bytes:,} bytes, and had {listed.bytes:,}"
        raise _bad(tar, f"has changed since its index was made ({sizes}). Copy it again, or run wavefeed.index_tars.")
    return index


def _parsed(place: str, content: bytes) -> TarIndex:
    try:
        members = read_sealed(pa.py_buffer(content))
        keys = ("bytes", "sha256", "stamp", "url", "fault")
        header = read_header(place, lambda: members.schema.metadata[b"wavefeed"], FORMAT_VERSION, keys, remedy=_REMEDY)
        members.validate(full=True)
        decoders = set(members["decoder"].drop_null().unique().to_pylist())
        if members.schema != _SCHEMA or len(bytes.fromhex(header["sha256"])) != 32 or decoders - {*get_args(Decoder)}:
            raise ValueError("it has other columns or values")
    except NewerFormatError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, LookupError, WavefeedError) as error:
        raise BadFileError(Problem(place, None, f"is damaged. {_REMEDY}")) from error
    return TarIndex(header, members)


def _write(file: Path, index: TarIndex) -> None:
    table = index.members.replace_schema_metadata({"wavefeed": json.dumps(index.header)})
    write_sealed(file, table, compression="zstd")


def _scanned(tar: Located) -> TarIndex:
    assert tar.status is not None
    working_on(str(tar))
    if not isinstance(tar.folder, RemoteFolder):
        return _scan(Path(str(tar)), stamp=tar.status.stamp, url=None)
    with tempfile.NamedTemporaryFile(prefix="wavefeed-") as copy:
        for chunk in tar.folder.chunks(tar.name, tar.status.bytes):
            copy.write(chunk)
        copy.flush()
        index = _scan(Path(copy.name), stamp=tar.status.stamp, url=str(tar))
        if index.header["fault"] is None and tar.status.bytes <= cache.limit_bytes():
            copy.seek(0)  # The first epoch need not fetch it again.
            listed = Listed(tar.name, index.header["sha256"], index.header["bytes"])
            cache.mapped(listed, lambda out: shutil.copyfileobj(copy, out), bool)
    return index


def _scan(path: Path, *, stamp: str, url: str | None) -> TarIndex:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        header = {"version": FORMAT_VERSION, "bytes": file.tell(), "sha256": sha256, "stamp": stamp, "url": url}
        file.seek(0)
        try:
            members = [_described(path, file, member) for member in list(_members(file))]
            fault = None
        except (tarfile.TarError, ValueError, OverflowError) as error:
            members = []
            fault = f"is damaged, compressed or no tar file ({error}). Give a plain, whole tar, or unpack it."
    return TarIndex(header | {"fault": fault}, pa.Table.from_pylist(members, _SCHEMA))


def _members(file: BinaryIO) -> Iterator[tarfile.TarInfo]:
    with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar:
        yield from (member for member in tar if member.isreg())
        file.seek(tar.offset)
    # tarfile takes a cut between members, a damaged header or a hole for the end.
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it has no end mark")
    while rest := file.read(CHECKED_BYTES):
        if rest.strip(b"\0"):
            raise tarfile.ReadError("it goes on after an end mark")


def _described(path: Path, file: BinaryIO, member: tarfile.TarInfo) -> dict[str, Any]:
    row = {"name": member.name.encode(errors="surrogateescape"), "offset": member.offset_data, "bytes": member.size}
    suffix = "." + member.name.rpartition(".")[2].lower()
    file.seek(member.offset_data)
    if suffix in _TEXT_SUFFIXES and member.size <= MOST_TEXT_BYTES:
        return row | {"content": file.read(member.size)}
    if suffix not in _AUDIO_SUFFIXES:
        return row
    row["crc32"] = crc32 = zlib.crc32(file.read(min(member.size, CHECKED_BYTES)))
    row["whole_crc32"] = continued_crc32(file, member.size - CHECKED_BYTES, crc32)
    try:
        info = within_limits(probe(Embedded(path, member.offset_data, member.size)))
    except BadMediaError as error:
        return row | {"fault": str(error)}
    return row | {"rate": info.rate, "channels": info.channels, "frames": info.frames, "decoder": info.decoder}


def _bad(tar: Located, cause: str) -> BadFileError:
    return BadFileError(Problem(str(tar), None, cause))
