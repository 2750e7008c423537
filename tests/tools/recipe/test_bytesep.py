import json
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import refused

import wavefeed as wf

TRAIN = """\
task_name: songs
train:
  input_source_types: [vocals, accompaniment]
  target_source_types: [vocals]
  indexes_dict: indexes/train.pkl
  sample_rate: 8000
  segment_seconds: 0.125
  channels: 2
  learning_rate: 1e-3
  batch_size: 4
  steps_per_epoch: 30
  augmentations:
    mixaudio: {vocals: 2, accompaniment: 1}
    swap_channel: {vocals: false}
    flip_axis: {vocals: false}
"""


@pytest.fixture
def workspace(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "reference/bytesep", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (tmp_path / "hdf5s/train/notes.txt").write_text("S3")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def loader_of(train=TRAIN, gpus=1, **overrides):
    Path("train.yaml").write_text(train)
    return wf.Recipe.from_bytesep("index.yaml", "train.yaml", ".", gpus=gpus).loader(**overrides)


def segment(path, key, start):
    with h5py.File(path) as file:
        samples = file[key][:, start : start + 1000] / 32767
    return np.pad(samples, ((0, 0), (0, 1000 - samples.shape[1])))


def test_the_index_is_bytesep_s_with_the_last_segment(workspace, command):
    assert command("index", "--workspace", ".", "--config_yaml", "index.yaml")["segments"] == {
        "vocals": 9,
        "accompaniment": 5,
    }
    expected = json.loads(Path("index.json").read_text())
    for entries, place in zip(expected.values(), (4, 2), strict=True):
        entries.insert(place, entries[0] | {"begin_sample": 1000, "end_sample": 2000})
    assert pickle.loads(Path("indexes/train.pkl").read_bytes()) == expected


def test_batches_hold_the_indexed_segments(workspace):
    """The reference batch shows that `segment` reads as bytesep does."""
    theirs = json.loads(Path("sampler_batches.json").read_text())[0][0]["vocals"]
    first = sum(segment(entry["hdf5_path"], "vocals", entry["begin_sample"]) for entry in theirs)
    np.testing.assert_allclose(first, np.load("first_batch.npz")["vocals"][0], atol=1e-6)
    loader, seen = loader_of(), set()
    for k, batch in enumerate(loader):
        for row, notes in enumerate(loader.explain(k)):
            windows = [(read["path"], read["stem"], read["start"]) for read in notes["reads"]]
            np.testing.assert_allclose(batch["mixture"][row], sum(segment(*each) for each in windows), atol=1e-6)
            np.testing.assert_allclose(batch["target"][row], sum(segment(*each) for each in windows[:2]), atol=1e-6)
            seen |= set(windows)
    assert (k + 1, len(seen)) == (30, 14)


def test_a_batch_is_shared_among_gpus(workspace):
    loader = loader_of(gpus=2, rank=1, world_size=2)
    assert (len(loader), len(loader.batch(0)["ids"])) == (30, 2)
    with refused("train.yaml:10", "multiple of 3"):
        loader_of(gpus=3)


def test_the_default_batch_may_exceed_a_small_index(workspace):
    assert {len(batch["ids"]) for batch in loader_of(TRAIN.replace("batch_size: 4", "batch_size: 16"))} == {16}


def test_augmentations(workspace):
    train = TRAIN.replace("false", "true") + "    magnitude_scale: {vocals: {lower_db: -9, higher_db: 3}}\n"
    loader = loader_of(train + "    pitch_shift: {vocals: 12}\n")
    effects = [effect for k in range(30) for row in loader.explain(k) for effect in row["effects"]]
    assert [effect["effect"] for effect in effects[:4]] == ["speed", "gain", "swap_channels", "polarity"]
    for name, first, low, high in (("factor", 0, 0.5, 2), ("db", 1, -9, 3)):
        values = [effect[name] for effect in effects[first::4]]
        assert [min(values), max(values)] == pytest.approx([low, high], abs=(high - low) / 30)
    assert len({tuple(effect["negated"]) for effect in effects[3::4]}) == 4


def test_only_input_sources_are_mixed_and_conditions_cycle(workspace):
    alone = TRAIN.replace("[vocals, accompaniment]", "[vocals]").replace(", accompaniment: 1", "")
    batch = loader_of(alone).batch(0)
    np.testing.assert_array_equal(batch["mixture"], batch["vocals"])
    both = TRAIN.replace("types: [vocals]", "types: [vocals, accompaniment]")
    batch = loader_of(both + "  batch_data_preprocessor: ConditionalSisoBatchDataPreprocessor\n").batch(0)
    np.testing.assert_array_equal(batch["target"][3], batch["accompaniment"][3])


def test_aligned_and_paired_data(workspace):
    index = Path("index.yaml").read_text().replace("0.03125", "0.0625")
    Path("index.yaml").write_text("\n".join(line for line in index.splitlines() if "extra" not in line))
    aligned = TRAIN.replace("vocals: 2", "vocals: 1") + "    remixing_sources: false\n"
    paired = aligned.replace("[vocals, accompaniment]", "[accompaniment]") + "  paired_input_target_data: true\n"
    for train, keys in ((aligned, ["vocals", "accompaniment"]), (paired, ["accompaniment"])):
        loader = loader_of(train)
        for mixture, notes in zip(loader.batch(0)["mixture"], loader.explain(0), strict=True):
            ((path, start),) = {(read["path"], read["start"]) for read in notes["reads"]}
            np.testing.assert_allclose(mixture, sum(segment(path, key, start) for key in keys), atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "fragments"),
    [
        ("8000", "16000", ["index.yaml:6", "song_a.h5", "8000 Hz"]),
        ("key_in_hdf5: accompaniment", "key_in_hdf5: piano", ["index.yaml:9", "song_a.h5", "'piano'"]),
        ("0.0625", "0.00001", ["index.yaml:9", "less than one sample"]),
        ("{vocals: 2", "{voice: 2", ["train.yaml:13", "'voice'"]),
        ("mixaudio", "mix_audio", ["train.yaml:13", "Did you mean 'mixaudio'"]),
        ("  batch_size: 4\n", "", ["train.yaml:2", "train.batch_size is missing"]),
    ],
)
def test_faults_are_named(workspace, old, new, fragments):
    Path("index.yaml").write_text(Path("index.yaml").read_text().replace(old, new))
    with refused(*fragments):
        loader_of(TRAIN.replace(old, new))
