import csv
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import noise, write_wav

import wavefeed as wf

IDS = [
    *("x", "x.wav", "a", "A", "a#2", "a.wav/b", "a.flac/b", "a.wav_mel.npy/b", "D/e", "d/E", "dot./f", "dot/f"),
    *("\xe9", "e\u0301", "n" * 300, "n" * 299 + "m", "\u65e5" * 100, "deep/" * 900 + "g", "nul", "CON.txt/h"),
    *("q?", "q*", "=1+1", "007", " pad ", "two\nlines"),
]


@pytest.mark.parametrize("suffix", [".wav", ""])
@pytest.mark.parametrize("options", ["--format npy", "--format wav", "--format flac --manifest jsonl"])
def test_any_ids_get_distinct_safe_files_and_come_back_whole(command, tmp_path, options, suffix):
    lengths = 1024 + 256 * np.arange(len(IDS))
    files = [write_wav(tmp_path / f"in/{length}{suffix}", noise(length), format="WAV") for length in lengths]
    wf.Corpus.open(pa.table({"path": list(map(str, files))})).with_column("id", IDS).pack("pack")
    command("export", "pack", "out", *options.split())
    table = wf.Corpus.open("out").table
    assert table["id"].to_pylist() == IDS
    assert (np.diff(table["frames"]) > 0).all()
    paths = [Path(path).relative_to(tmp_path) for path in table["path"].to_pylist()]
    assert len({unicodedata.normalize("NFC", str(path)).lower() for path in paths}) == len(IDS)
    for part in (part for path in paths for part in path.parts):
        assert part.lower().partition(".")[0] not in ("nul", "con")
        assert not part.endswith((".", " "))


def test_a_column_s_name_is_no_formula(command, tmp_path):
    wf.Corpus.open(write_wav(tmp_path / "a.wav", noise(900))).with_column("=1+1", ["@x"]).pack("pack")
    command("export", "pack", "out", "--format", "wav")
    header, row = csv.reader(Path("out/manifest.csv").read_text().splitlines())
    assert row[header.index("'=1+1")] == "'@x"
    assert wf.Corpus.open("out").table["=1+1"].to_pylist() == ["@x"]
