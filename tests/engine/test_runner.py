"""Folding, queueing and sharing draws must change nothing that a user can see, but for the speed."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from helpers import every_effect, noise, refused, strongest_hz, tone, whole_batch, write_corpus, write_tracks, write_wav

import wavefeed as wf
from wavefeed.effects import Call, Gain, Speed, TimeMask
from wavefeed.effects.spec import parse
from wavefeed.loader.loader import feed_of

ALIGNED = {"stems": ["vocals", "drums"], "mix": "aligned", "seconds": 0.5, "hop_seconds": 0.1}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A track whose two stems are the same tone."""
    folder = tmp_path_factory.mktemp("twins")
    for stem in ALIGNED["stems"]:
        write_wav(folder / f"t0/{stem}.wav", tone(440, 16000, 8000), 8000)
    return folder


class Mute(Gain):
    def apply(self, rows, drawn):
        rows.values[...] = 0
        return rows


class MuteRow(Gain):
    def apply_row(self, values, rate, drawn):
        return values * 0


@pytest.mark.parametrize("effect", [Mute(), MuteRow(), wf.effects.OneOf([Mute()])], ids=str)
def test_a_subclass_that_overrides_is_never_folded(twins, clips, effect):
    assert not whole_batch(wf.Mixtures(twins, **ALIGNED, augment=effect))["mixture"].any()
    assert not whole_batch(wf.Speech(clips, features=None, augment=[effect, "gain"]))["audio"].any()
    assert not wf.Augment(effect)(noise(100), 8000, seed=0).any()


def test_a_masks_subclass_sees_the_spectrogram(clips):
    class Blank(TimeMask):
        def apply(self, rows, drawn):
            assert rows.values.shape[1] == 513
            rows.values[...] = 0
            return rows

    assert not whole_batch(wf.Speech(clips, features=wf.Features(log=None), augment=Blank()))["features"].any()


def test_a_subclass_can_build_on_a_native_effects_row():
    class Louder(Speed):
        def apply_row(self, values, rate, drawn):
            return 2 * super().apply_row(values, rate, drawn)

    ours, plain = (wf.Augment(effect)(noise(3000), 8000, seed=4) for effect in (Louder(), Speed()))
    np.testing.assert_array_equal(ours, 2 * plain)


def test_a_subclass_may_draw_in_its_own_way(clips):
    class Even(wf.effects.Clip):
        def draw(self, dice, rows):
            return super().draw(dice, rows) | {"threshold": np.full(len(rows.values), 0.1, rows.values.dtype)}

    class Half(Speed):
        def draw(self, dice, rows):
            return {"applied": np.ones(len(rows.lengths), bool)}

        def apply_row(self, values, rate, drawn):
            return values[:, : len(values[0]) // 2]

    batch = whole_batch(wf.Speech(clips, features=None, augment=[Even(), Half()]))
    np.testing.assert_array_equal(np.abs(batch["audio"]).max(axis=1), np.float32(0.1))
    assert batch["audio_lengths"].tolist() == [frames // 2 for frames in clips.table["frames"].to_pylist()]


def test_a_users_apply_may_return_float64_with_gaps(clips):
    class Thin(wf.Effect):
        def apply(self, rows, drawn):
            return dataclasses.replace(
                rows, values=np.nan_to_num(rows.values).astype(float)[..., ::2], lengths=rows.lengths // 2
            )

    batch = whole_batch(wf.Speech(clips, features=None, augment=[Thin(), "polarity"]))
    np.testing.assert_array_equal(batch["audio"][3, :500], -clips.audio(3)[0, :1000:2])


def test_queued_effects_give_the_bits_of_one_after_the_other(pack, noise_folder):
    """A function between each two makes the whole batch of each effect exist."""
    specs = [spec for spec in every_effect(noise_folder) if parse(spec).domain == "sample" and "codec" not in spec]
    apart = [each for spec in specs for each in (spec, lambda samples, rate: samples)]
    one, other = (whole_batch(wf.Speech(pack, augment=each, audio=True), clock=0.5) for each in (specs, apart))
    np.testing.assert_array_equal(one["audio"], other["audio"])
    np.testing.assert_array_equal(one["features"], other["features"])


def test_waveforms_that_only_lead_to_features_take_the_memory_of_a_few_rows(tmp_path, noise_folder):
    pack = wf.Corpus.open(write_corpus(tmp_path / "clips", [60000] * 128)).pack(tmp_path / "pack")
    specs = ["speed", f"overlay[{noise_folder}]", "volume", "time_mask[domain=features]"]
    task = wf.Speech(pack, features=wf.Features(mels=8), augment=specs)
    whole_batch(task)
    tracemalloc.start()
    whole_batch(task)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 128 * 60000 * 4 / 4


def test_queued_stages_keep_their_own_times(pack):
    loader = wf.Loader(wf.Speech(pack, augment=["speed", "lowpass"]), batch_size=37)
    loader.batch(0)
    seconds = feed_of(loader).take_tally().stage_seconds
    assert list(seconds) == ["text", "read", "speed", "lowpass", "features", "collate"]
    assert min(seconds.values()) > 0


class Hold(wf.Effect):
    """Makes the clip longer by sounding each sample up to twice."""

    factor = wf.Range(1.5, radius=0.5)
    max_stretch = 2

    def apply_row(self, values, rate, drawn):
        return values[:, (np.arange(int(values.shape[1] * drawn["factor"])) / drawn["factor"]).astype(int)]


def delay(samples, rate, rng):
    return np.pad(samples, (rng.integers(len(samples)), 0))


@pytest.mark.parametrize("effect", [Hold(), Call(delay, stretch=2), "pitch_shift", "one_of[pitch_shift,clip]"], ids=str)
def test_aligned_stems_move_together_in_time_and_pitch(twins, effect):
    batch = whole_batch(wf.Mixtures(twins, **ALIGNED, augment=effect))
    np.testing.assert_array_equal(batch["vocals"], batch["drums"])
    assert np.abs(batch["vocals"] - whole_batch(wf.Mixtures(twins, **ALIGNED))["vocals"]).max() > 0.1


def test_remixed_stems_each_get_their_own_key(twins):
    batch = whole_batch(wf.Mixtures(twins, **ALIGNED | {"mix": "remix"}, augment="pitch_shift"))
    pitches = [[strongest_hz(row[0], 8000) for row in batch[stem]] for stem in ALIGNED["stems"]]
    assert pitches[0] != pitches[1]


def test_the_mixture_alone_may_not_move_in_time_or_in_pitch(tmp_path):
    write_tracks(tmp_path, [8000], ALIGNED["stems"])
    with refused("hold", "move the mixture"):
        wf.Mixtures(tmp_path, **ALIGNED, augment={"mixture": Hold()})
    wf.Mixtures(tmp_path, **ALIGNED, augment={"mixture": "reverb"})
    for spec in ("pitch_shift", "one_of[gain,pitch_shift]"):
        with refused("pitch_shift", "out of tune with its stems"):
            wf.Mixtures(tmp_path, **ALIGNED, augment={"mixture": spec})
