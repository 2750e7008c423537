import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import noise, refused, whole_batch, write_midi, write_tracks, write_wav

import wavefeed as wf
from wavefeed import limits

EVENT = pa.table({"id": ["c0"], "start": [0], "end": [0.01], "label": ["a"]})
OVERFLOWING = ["gain[db=300]"] * 3


def test_the_manual_states_each_limit():
    rows = re.findall(r"^\| (`.*`) \| ([\d,]+) \|$", (Path(__file__).parents[1] / "docs/limits.md").read_text(), re.M)
    assert {
        name: int(most.replace(",", "")) for names, most in rows for name in re.findall(r"\w+", names)
    } == limits.MOST


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        lambda clips: wf.Speech(clips, text=None, seconds=1e9),
        lambda clips: wf.Speech(clips, features=None, rate=10**10),
        lambda clips: wf.Speech(clips, fixed_size=True, max_frames=99, max_tokens=10**9),
        lambda clips: wf.Speech(clips, augment=["speed[factor=0.1]"] * 9),
        lambda clips: wf.Speech(clips, augment=f"gain[db={'1' * 10**6}x]"),
        lambda clips: wf.Excerpts(clips, seconds=1, hop_seconds=1e300),
        lambda clips: wf.Excerpts(clips, seconds=1, views=10**6),
        lambda clips: wf.Mixtures(clips, stems=["speech"], channels=10**6),
        lambda clips: wf.Loader(wf.Speech(clips), batch_size=10**30),
        lambda clips: wf.Loader(wf.Speech(clips), batch_size=1, threads=10**5),
        lambda clips: whole_batch(wf.Excerpts(clips, seconds=20_000, views=1000)),
        lambda clips: wf.Excerpts(clips.with_events("x", EVENT), rolls={"x": range(10**9)}, roll_rate=9),
        lambda _: wf.Features(n_fft=2**32),
        lambda _: wf.Features(mels=10**7),
        lambda _: wf.Separator(abs, segment=10**9),
    ],
)
def test_absurd_sizes_are_refused_with_their_limit(clips, build):
    with refused("limit"):
        build(clips)


def test_large_bounds_and_seeds_still_work(clips):
    task = wf.Speech(clips, max_seconds=1e30, max_frames=sys.maxsize, max_tokens=sys.maxsize)
    loader = wf.Loader(task, batch_size=sys.maxsize, epochs=sys.maxsize, seed=2**70)
    assert len(loader.batch(sys.maxsize)["ids"]) == len(task)
    assert np.array_equal(clips.audio(0, frames=sys.maxsize), clips.audio(0))
    with refused("finite number"):
        wf.Speech(clips, max_seconds=10**400)


@pytest.mark.parametrize(
    "text", ["1" * 10**5 + "x", " " * 10**5 + "x", "1" * 10**4 + ":" + "1" * 10**4 + "~1x", "1| " * 10**5]
)
def test_long_runs_in_a_range_are_refused(text):
    """With backtracking, each of these would take hours."""
    with refused("is not a range"):
        wf.effects.Gain(db=text)


@pytest.mark.parametrize("value", [1e20, np.nan, -np.inf])
def test_a_file_with_an_absurd_sample_is_a_bad_clip(tmp_path, value):
    write_wav(tmp_path / "good.wav", noise(4000) * 2**31, subtype="FLOAT")
    write_wav(tmp_path / "bad.wav", np.append(noise(4000), value), subtype="FLOAT")
    task = wf.Speech(tmp_path, text=None, features=wf.Features(power=2))
    with refused("bad.wav", "NaN or infinite"):
        whole_batch(task)
    batch = whole_batch(task, on_error="skip", max_skipped=1)
    assert batch["ids"] == ["good"] * 2
    assert np.isfinite(batch["features"]).all()


@pytest.mark.parametrize("place", [{}, {"device": "cpu", "compute": "device"}])
@pytest.mark.parametrize(
    ("task", "options", "stage"),
    [
        (wf.Speech, {"augment": OVERFLOWING, "features": None}, "gain"),
        (wf.Speech, {"augment": OVERFLOWING[:2]}, "features"),
        (wf.Speech, {"augment": OVERFLOWING[:2], "collate": "packed"}, "features"),
        (wf.Speech, {"augment": ["multiply[stddev=1e6]"] * 8}, "multiply"),
        (wf.Excerpts, {"augment": OVERFLOWING[:2], "features": "kaldi", "views": 2, "channels": None}, "features"),
        (wf.Mixtures, {"augment": OVERFLOWING}, "gain"),
        (wf.Mixtures, {"augment": {"mixture": OVERFLOWING}}, "gain"),
        (wf.Mixtures, {"master": OVERFLOWING}, "gain"),
    ],
)
def test_an_overflow_names_its_clip_and_its_stage(tmp_path, task, options, stage, place):
    write_wav(tmp_path / "a.wav", np.zeros((2, 4000)))
    write_wav(tmp_path / "b.wav", noise((2, 3000)))
    options = options | {wf.Speech: {"text": None}, wf.Excerpts: {}, wf.Mixtures: {"stems": ["x"]}}[task]
    # Silence stays finite, but for its logarithm's multiples, and for a gain that is itself infinite.
    clip = "a" if stage == "multiply" or "master" in options else "b"
    with refused(f"{clip}.wav (clip {clip})", f"after the stage {stage}"), np.errstate(over="ignore"):
        whole_batch(task(tmp_path, **options), threads=0, **place)


def test_stems_that_overflow_only_together_are_named(tmp_path):
    write_tracks(tmp_path, [999])
    effects = ["volume", "gain[db=300]", "gain[db=300]", "gain[db=170]"]
    with refused("t0/vocals", "t0/bass", "after the stage mix"):
        whole_batch(wf.Mixtures(tmp_path, stems=["vocals", "bass"], augment=effects))


def test_notes_and_columns_hold_no_nan(tmp_path, clips):
    class Spoil(wf.Effect):
        domain = "notes"

        def apply(self, rows, drawn):
            rows.values[:, 3] = np.nan
            return rows

    write_midi(tmp_path / "tune.mid", [(tick, "note_on", {"note": 60, "velocity": 9 - tick}) for tick in (0, 9)])
    with refused("tune.mid", "after the stage spoil"):
        whole_batch(wf.Notes(tmp_path / "tune.mid", length=1, augment=Spoil(), tokenizer="default"))
    with refused("no finite value", "score"):
        wf.Speech(clips.with_column("score", [1e300] * len(clips)), columns="score")
