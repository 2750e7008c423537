"""A batch is decoded in one call, from any store, and gives what its clips give one by one."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import bytes_read, encode, flac_bytes, noise, refused, whole_batch, write_tar, write_wav

import wavefeed as wf

RATE, CLIPS = 16000, 12
CODECS = {"mp3": "libmp3lame", "opus": "libopus", "m4a": "aac"}


def write_clips(folder, suffix):
    folder.mkdir()
    for row in range(CLIPS):
        path, samples = folder / f"{row:02}.{suffix}", noise(9000 + 500 * row, row)
        encode(path, samples, RATE, CODECS[suffix]) if suffix in CODECS else write_wav(path, samples, RATE)
    return sorted(folder.iterdir())


def write_parquet(path, contents, **options):
    audio = [{"bytes": content, "path": f"{row:02}"} for row, content in enumerate(contents)]
    pq.write_table(pa.table({"audio": audio}), path, **options)
    return path


def stored(files, store):
    folder = files[0].parent
    if store == "tar":
        write_tar(folder.with_name("a.tar"), {file.name: file.read_bytes() for file in files})
        return folder.with_name("a.tar")
    if store == "parquet":
        return write_parquet(folder.with_name("a.parquet"), [file.read_bytes() for file in files], row_group_size=5)
    return folder if store == "files" else wf.Corpus.open(folder).pack(folder.with_name("pack"), storage="original")


def python_calls(task, rows):
    loader, events = wf.Loader(task, batch_size=rows, shuffle=False), []
    loader.batch(0)
    sys.setprofile(lambda frame, event, argument: events.append(event))
    loader.batch(0)
    sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.slow
@pytest.mark.parametrize("store", ["files", "tar", "parquet", "pack"])
@pytest.mark.parametrize("suffix", ["wav", "flac", *CODECS])
def test_a_row_costs_no_python_and_has_its_file_s_samples(tmp_path, suffix, store):
    files = write_clips(tmp_path / "clips", suffix)
    task = wf.Excerpts(stored(files, store), seconds=0.3)
    assert python_calls(task, CLIPS) - python_calls(task, 2) <= 2 * (CLIPS - 2)
    batch = whole_batch(task)
    for file, samples, start in zip(files, batch["audio"], batch["start_time"], strict=True):
        expected = wf.Corpus.open(file).audio(0, round(start * RATE), samples.shape[1])
        np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "none"}, {"use_dictionary": False}, {"data_page_version": "2.0", "use_dictionary": False}],
    ids=str,
)
def test_a_shuffled_batch_reads_little_more_of_parquet_than_its_clips(tmp_path, options):
    contents = [flac_bytes(noise(60000, row), RATE) for row in range(64)]
    corpus = wf.Corpus.open(write_parquet(tmp_path / "a.parquet", contents, **options))
    loader = wf.Loader(wf.Excerpts(corpus), batch_size=4)
    loader.batch(0)
    before, batch = bytes_read(), loader.batch(1)
    assert 4 * len(contents[0]) * 0.9 < bytes_read() - before < 4 * len(contents[0]) * 2.5
    row = corpus.table["id"].to_pylist().index(batch["ids"][0])
    np.testing.assert_allclose(batch["audio"][0, 0], noise(60000, row), atol=1e-4)


def test_other_compressions_of_parquet_are_read_by_row_groups(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", [flac_bytes(noise(999, row)) for row in range(4)], compression="zstd")
    np.testing.assert_allclose(whole_batch(wf.Excerpts(path))["audio"][3, 0], noise(999, 3), atol=1e-4)


@pytest.mark.parametrize("store", ["files", "tar", "parquet"])
def test_a_damaged_clip_is_named(tmp_path, store):
    files = write_clips(tmp_path / "clips", "flac")
    content = bytearray(files[7].read_bytes())
    content[len(content) // 2] ^= 1
    files[7].write_bytes(content)
    with refused("clip 7" if store == "parquet" else "07", "damaged"):
        whole_batch(wf.Excerpts(stored(files, store)))


FOREIGN_PYAV = """
import sys, av, numpy as np
from wavefeed.media.packets import libraries
if sys.argv[1] == "version":
    av.library_versions["libavcodec"] = (99, 0, 0)
else:
    found = libraries.address
    libraries.address = lambda name: 0 if name.startswith(sys.argv[1]) else found(name)
import wavefeed as wf
np.savez("read.npz", *(wf.Corpus.open(file).audio(0, 2000, 4000) for file in sys.argv[2:]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["version", "opus_", "avcodec_send"])
def test_pyav_s_own_loop_takes_over_from_an_unknown_ffmpeg(tmp_path, lacking):
    files = [encode(tmp_path / f"a.{suffix}", noise(9000), RATE, codec) for suffix, codec in CODECS.items()]
    subprocess.run([sys.executable, "-c", FOREIGN_PYAV, lacking, *files], cwd=tmp_path, check=True)
    for file, samples in zip(files, np.load(tmp_path / "read.npz").values(), strict=True):
        expected = wf.Corpus.open(file).audio(0, 2000, 4000)
        assert np.corrcoef(samples[0], expected[0])[0, 1] > 0.95, file
