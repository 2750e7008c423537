import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pretty_midi
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import bits, played, refused, whole_batch, write_midi, write_pieces
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.effects.spec import EFFECTS

SMALL = {"length": 8, "step": 4}
NOTES = st.lists(
    st.tuples(st.sampled_from([0, 0.013, 0.5, 1, 2.004, 5]), st.floats(0, 6), st.integers(0, 127)),
    min_size=1,
    max_size=40,
)


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    return wf.Corpus.open(write_pieces(tmp_path_factory.mktemp("pieces"), [90, 5, 200]))


def write_records(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(list(records)), path)
    return path


def as_lists(notes):
    gaps, durations, values = map(np.array, zip(*notes, strict=True))
    return {"pitch": values, "velocity": values[::-1], "start": gaps.cumsum(), "end": gaps.cumsum() + durations}


def test_parts_match_the_reference(shared, tmp_path):
    reference = json.loads((shared / "reference/fortepyan/windows.json").read_text())
    for case in reference["pause_cases"]:
        path = write_records(tmp_path / f"{case['name']}.parquet", case["record"])
        for step, placement in ((1, "random"), (4, "grid")):
            firsts = whole_batch(wf.Notes(path, length=8, step=step, placement=placement))["first_note"]
            assert sorted(firsts) == [at for start, end in case["right_parts"] for at in range(start, end - 7, step)]
    for number, case in enumerate(reference["window_starts"]):
        path = write_records(tmp_path / f"{number}.parquet", {"notes": as_lists([(1, 1, 60)] * case["notes"])})
        task = wf.Notes(path, length=case["sequence_length"], step=case["sequence_step"])
        assert len(set(whole_batch(task)["first_note"])) == len(case["starts"])
    passes = [sorted(wf.Loader(task, batch_size=len(task)).batch(k)["first_note"]) for k in range(2)]
    assert passes[0] != passes[1]


def test_exported_slices_match_the_reference(shared, command):
    """Also a slice of a slice, by exporting an export."""
    reference = json.loads((shared / "reference/fortepyan/sustain_and_slices.json").read_text())
    write_records(Path("in/train.parquet"), reference["record"])
    for corpus, out, length, row, name in (("in", "five", 5, 2, "[2:7]"), ("five", "two", 2, 9, "[2:7][1:3]")):
        Path("run.yaml").write_text(f"corpus: {corpus}\nnotes: {{length: {length}, step: 1, placement: grid}}")
        command("export", "run.yaml", out)
        record, expected = pq.read_table(f"{out}/data").to_pylist()[row], reference["fortepyan_0.2.8"]["slices"][name]
        assert record["notes"] == expected["notes"]
        assert json.loads(record["source"]) == expected["source"]
    assert record["id"] == "example/train/0:2:1"


@given(NOTES, st.integers(1, 6), st.integers(1, 5), st.sampled_from(["random", "grid"]))
def test_windows_are_whole_and_span_no_pause(tmp_path_factory, notes, length, step, placement):
    lists = as_lists([(0, 1, 60)] * length + notes)
    path = write_records(tmp_path_factory.mktemp("notes") / "a.parquet", {"notes": lists})
    batch = whole_batch(wf.Notes(path, length=length, step=step, max_pause=1, placement=placement))
    assert batch["pitch"].shape == (len(set(batch["first_note"])), length)
    for row, first in enumerate(batch["first_note"]):
        window = slice(first, first + length)
        assert batch["velocity"][row].tolist() == lists["velocity"][window].tolist()
        np.testing.assert_allclose(batch["end"][row] + batch["start_time"][row], lists["end"][window], atol=1e-5)
        assert batch["start"][row, 0] == 0
        assert all(lists["start"][at] - lists["end"][:at].max() <= 1 for at in range(first + 1, first + length))


@given(NOTES, st.sampled_from([0.01, 0.25]), st.sampled_from([2, 200]), st.sampled_from([1, 32, 128]))
def test_tokens_decode_to_within_half_a_bin(notes, time_step, time_bins, velocity_bins):
    tokenizer, lists = (
        wf.NoteTokenizer(time_step=time_step, time_bins=time_bins, velocity_bins=velocity_bins),
        as_lists(notes),
    )
    ids = tokenizer.encode(lists | {"is_drum": lists["pitch"] % 2})
    decoded = tokenizer.decode([*ids, 0, 0])
    assert 0 < min(ids) <= max(ids) < len(tokenizer)
    assert (decoded["pitch"].tolist(), decoded["is_drum"].tolist()) == (
        lists["pitch"].tolist(),
        (lists["pitch"] % 2).tolist(),
    )
    assert np.abs(decoded["velocity"] - lists["velocity"]).max() <= 64 / velocity_bins
    for ours, theirs in ((decoded["start"], lists["start"]), (decoded["duration"], lists["end"] - lists["start"])):
        assert np.abs(ours - theirs).max() <= time_step / 2 + 1e-9


def test_tokens_in_batches(pieces):
    batch = whole_batch(task := wf.Notes(pieces, tokenizer="default", token_pad=-1, **SMALL))
    for row, count in enumerate(batch["token_lengths"]):
        assert task.tokenizer.decode(batch["tokens"][row, :count])["pitch"].tolist() == batch["pitch"][row].tolist()
        assert (batch["tokens"][row, count:] == -1).all()
    batch = whole_batch(wf.Notes(pieces, tokenizer=lambda notes: notes["pitch"][notes["is_drum"]], **SMALL))
    assert batch["token_lengths"].tolist() == batch["is_drum"].sum(axis=1).tolist()
    assert task.left_out == {"too few notes": 1}


def test_filters_keep_the_original_numbers(tmp_path):
    events = [
        event for index in range(9) for event in played(60 + index, 100 * index, 999, channel=(0, 1, 9)[index % 3])
    ]
    path = write_midi(tmp_path / "a.mid", [(0, "program_change", {"channel": 1, "program": 33}), *events])
    batch = whole_batch(wf.Notes(path, length=3, programs=[33], drums=False))
    assert [batch[key].tolist() for key in ("pitch", "first_note", "last_note")] == [[[61, 64, 67]], [1], [7]]
    assert whole_batch(wf.Notes(path, length=3, programs=[]))["is_drum"].all()
    with refused("No piece has 64 notes", "the most is 9"):
        wf.Notes(path)


def test_effects(pieces):
    def after(spec):
        return whole_batch(wf.Notes(pieces, augment=spec, **SMALL))

    plain = after(())
    moved, pitched = after("transpose[semitones=12,high=92]")["pitch"], ~plain["is_drum"]
    room = 92 - plain["pitch"].max(axis=1, where=pitched, initial=0)
    np.testing.assert_array_equal(moved, plain["pitch"] + pitched * np.minimum(room, 12)[:, None])
    np.testing.assert_array_equal(after("stretch[factor=2]")["end"], 2 * plain["end"])
    np.testing.assert_array_equal(
        after("velocity[scale=2,shift=-9]")["velocity"], (2 * plain["velocity"] - 9).clip(1, 127)
    )
    shaken = after("jitter[ms=300]")
    assert (np.diff(shaken["start"]) >= 0).all()
    assert not shaken["start"][:, 0].any()
    np.testing.assert_allclose(np.sort(shaken["duration"]), np.sort(plain["duration"]), atol=1e-6)
    assert np.std(np.diff(after("jitter[ms=1]")["start"] - plain["start"])) == pytest.approx(2**0.5 / 1000, rel=0.15)


def test_threads_ranks_and_resuming_change_no_bit(pieces):
    specs = [f"{name}[p=0.7]" for name, effect in EFFECTS.items() if effect.domain == "notes"]
    task = wf.Notes(pieces, augment=[*specs, "stretch[factor=1:2]"], tokenizer="default", **SMALL)
    options = {"batch_size": 9, "epochs": 2}
    expected = list(map(bits, wf.Loader(task, **options, threads=0)))
    ranks = [wf.Loader(task, **options, threads=3, rank=rank, world_size=2) for rank in range(2)]
    assert [bits(next(iter(loader))) for loader in ranks] == expected[:2]
    resumed = wf.Loader(task, **options)
    resumed.load_state_dict(json.loads(json.dumps(ranks[0].state_dict())))
    assert list(map(bits, resumed)) == expected[2:]


def test_records_in_other_shapes(tmp_path):
    notes = {"pitch": [62, 60], "velocity": [1, 2], "end": [3.0, 2.0], "duration": [0.5, 1.0]}
    controls = {"time": [0.0, 1.0, 2.2], "value": [0, 127, 0], "number": [7, 64, 64]}
    ours = wf.Corpus.open(write_records(tmp_path / "a.parquet", {"notes": notes, "control_changes": controls})).notes(0)
    assert [ours[key].tolist() for key in ("pitch", "start", "end")] == [[60, 62], [1, 2.5], [2.2, 3]]
    for change, cause in (
        ({"pitch": [60]}, "different lengths"),
        ({"pitch": [60, 200]}, "0 to 127"),
        ({"duration": [-1.0, 1.0]}, "ends before"),
    ):
        with refused("b.parquet", "clip 1", cause):
            wf.Corpus.open(write_records(tmp_path / "b.parquet", {"notes": notes}, {"notes": notes | change}))


def test_a_named_configuration_exports_a_dataset(shared, command, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    base, extra = shared / "data/midi/maestro", write_pieces(tmp_path / "extra", [500])
    counts = command("export", "giant-long", "out", "--base", base, "--extra", extra)["windows"]
    dataset = datasets.load_dataset("out", cache_dir=str(tmp_path / "cache"))
    assert dataset.num_rows == counts
    assert set(counts) == {"train", "validation", "test"}
    assert counts["train"] == 24 + len(wf.Notes(wf.Corpus.open(base, split="train"), length=128, sustain=62))
    assert len({name for split in dataset.values() for name in split["id"]}) == sum(counts.values())
    assert dataset["test"].features["notes"]["pitch"].feature.dtype == "int16"
    record = dataset["validation"][5]
    source = json.loads(record["source"])
    assert (source["split"], source["dataset"], source["finish"] - source["start"]) == ("validation", "maestro", 128)
    ends = wf.Corpus.open(base / source["midi_filename"]).notes(0, 62)["end"][source["start"] : source["finish"]]
    np.testing.assert_allclose(np.add(record["notes"]["end"], source["start_time"]), ends, rtol=0, atol=1e-12)
    assert len(wf.Recipe.named("basic-long", base=base, split="test").loader(batch_size=1)) == counts["test"]


def test_exported_windows_keep_the_columns_beside_a_source(command):
    columns = {"notes": [as_lists([(1, 1, 60)] * 4)], "source": ['{"title": "Etude"}'], "genre": ["study"]}
    pq.write_table(pa.table(columns), "in.parquet")
    Path("run.yaml").write_text("corpus: in.parquet\nnotes: {length: 4}")
    command("export", "run.yaml", "out")
    source = json.loads(pq.read_table("out/data")["source"][0].as_py())
    assert (source["title"], source["genre"]) == ("Etude", "study")


def test_windows_as_midi_files(pieces, command):
    pieces.pack("pack")
    Path("run.yaml").write_text("corpus: pack\nnotes: {length: 8, step: 50, sustain: false}")
    assert command("export", "run.yaml", "out", "--format", "mid")["windows"] == {"train": 6}
    batch = whole_batch(wf.Notes(pieces, length=8, step=50, sustain=False))
    for row, name in enumerate(batch["ids"]):
        file = pretty_midi.PrettyMIDI(f"out/midi/train/{name}/{batch['first_note'][row]:06}.mid")
        theirs = sorted(
            (n.start, n.end, n.pitch, n.velocity, each.is_drum) for each in file.instruments for n in each.notes
        )
        ours = np.transpose([batch[key][row] for key in ("start", "end", "pitch", "velocity", "is_drum")])
        np.testing.assert_allclose(theirs, ours, atol=2e-4)


def test_hub_names_go_through_the_hubs_cache(tmp_path):
    repository, commit = tmp_path / "datasets--roszcz--maestro-sustain-v2", "a" * 40
    for split, count in (("train", 96), ("test", 32)):
        write_records(
            repository / f"snapshots/{commit}/data/{split}-00000.parquet", {"notes": as_lists([(1, 1, 60)] * count)}
        )
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    code = "import wavefeed as wf; print(len(wf.Recipe.load('basic-short').loader(batch_size=1))); wf.Corpus.open('hf://no/such')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True, check=False)
    assert (result.stdout, "hf://no/such: cannot be fetched" in result.stderr) == ("5\n", True)


def test_nested_notes_and_many_programs_survive_a_midi_export(command):
    notes = {"pitch": [60] * 20, "velocity": [9] * 20, "program": [0, 0, 0, *range(1, 18)]}
    notes |= {"start": np.arange(20) / 4, "end": 20 - np.arange(20) / 4}
    write_records(Path("in.parquet"), {"notes": notes})
    Path("run.yaml").write_text("corpus: in.parquet\nnotes: {length: 20}")
    command("export", "run.yaml", "out", "--format", "mid")
    np.testing.assert_equal({key: wf.Corpus.open("out").notes(0)[key] for key in notes}, notes)


def test_pieces_without_a_split_count_as_training_data(pieces):
    corpus = pieces.with_column("split", [None, "Train", "test"])
    with refused("several splits"):
        wf.Notes(corpus.filter([True, False, True]))
    assert set(wf.Recipe.named("basic-short", base=corpus).loader().batch(0)["ids"]) == {"p0"}
