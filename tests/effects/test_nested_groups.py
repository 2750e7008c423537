"""Groups, choices of words, log-uniform ranges, and the effects of degraded speech."""

import collections
import pickle

import numpy as np
import pyloudnorm
import pytest
from helpers import RATE, applied, level_db, noise, refused, tone, whole_batch, write_tracks, write_wav

import wavefeed as wf
from wavefeed.effects.spec import parse


def draws(clips, spec, **fields):
    audio = wf.Audio(seconds=0.01).apply(spec)
    task = wf.Examples(clips, {"audio": audio} | {key: audio.drawn(name) for key, name in fields.items()})
    loader = wf.Loader(task, batch_size=2000, oversample=200)
    return loader.batch(0), [notes["effects"][0] for notes in loader.explain(0)]


def test_a_chain_gives_all_in_order_or_none(clips):
    samples = noise(999)
    result = wf.Augment("chain[gain[db=20],clip[threshold=1],speed[factor=2],time_mask[domain=signal,size=999]]")
    assert (result(samples, RATE, seed=0) != 0).sum() <= 1  # The mask knows the new length.
    np.testing.assert_allclose(
        wf.Augment("chain[gain[db=20],clip[threshold=1]]")(samples, RATE, seed=0), (10 * samples).clip(-1, 1), atol=1e-6
    )
    batch, _ = draws(clips, "chain[gain,lowpass[p=0.5],p=0.4]", gain="gain.db", cutoff="lowpass.cutoff")
    has_gain, has_cutoff = np.isfinite(batch["gain"]), np.isfinite(batch["cutoff"])
    assert not (has_cutoff & ~has_gain).any()
    assert (has_gain.mean(), has_cutoff.mean()) == pytest.approx((0.4, 0.2), abs=0.04)


def test_some_of_takes_that_many_by_their_weights(clips):
    _, notes = draws(clips, "some_of[gain,clip[p=0.25],one_of[polarity,reverse],lowpass[p=0],n=1..2]")
    taken = [tuple(each["effect"] for each in own["effects"]) for own in notes]
    counts = collections.Counter(taken)
    assert set(counts) == {("gain",), ("clip",), ("one_of",), ("gain", "clip"), ("gain", "one_of"), ("clip", "one_of")}
    assert np.mean(list(map(len, taken))) == pytest.approx(1.5, abs=0.04)
    assert counts["clip",] / counts["gain",] == pytest.approx(0.25, abs=0.07)
    with refused("n=1..3", "2 effect"):
        parse("some_of[gain,clip,n=1..3]")


@pytest.mark.parametrize(
    "spec",
    [
        "some_of[chain[gain,one_of[clip,reverse],p=0.5],lowpass[cutoff=log(100..8000)],p=0.9,n=1..2]",
        "codec[p=0.3,bitrate=log(8000..16000:9000..64000),format=mp3|opus]",
    ],
)
def test_a_spec_prints_and_pickles_as_itself(spec):
    assert str(pickle.loads(pickle.dumps(parse(spec)))) == spec


def test_words_are_each_as_likely(clips):
    batch, notes = draws(clips, wf.effects.Noise(color="white|pink|brown", p=0.5), snr="noise.snr")
    colors = collections.Counter(each["color"] for each in notes if each["applied"])
    assert list(colors.values()) == pytest.approx([333] * 3, abs=55)
    np.testing.assert_allclose(batch["snr"], [each["snr"] if each["applied"] else np.nan for each in notes], rtol=1e-6)
    with refused("'mp4'"):
        parse("codec[format=mp3|mp4]")


def test_a_log_range_gives_each_factor_as_often(clips):
    batch, _ = draws(clips, "lowpass[cutoff=log(10..10000)]", cutoff="lowpass.cutoff")
    assert np.histogram(batch["cutoff"], [10, 100, 1000, 10000])[0] == pytest.approx([667] * 3, abs=70)
    with refused("above 0"):
        parse("gain[db=log(-1..5)]")


@pytest.mark.parametrize(("rate", "burst"), [(0.1, 1), (0.2, 4), (0, 2), (1, 2)])
def test_whole_packets_are_lost_at_their_rate_and_in_their_bursts(rate, burst):
    packets = applied(f"packet_loss[rate={rate},burst={burst},ms=2]", np.ones((2, 400000)), 1000)[0].reshape(2, -1, 2)
    assert (packets == packets[:1, :, :1]).all()
    is_lost = packets[0, :, 0] == 0
    assert is_lost.mean() == pytest.approx(rate, abs=0.01)
    if 0 < rate < 1:
        assert is_lost.sum() / (np.diff(is_lost * 1) == 1).sum() == pytest.approx(burst, rel=0.05)


def test_distortion_reversing_and_avoiding_clipping():
    samples = noise((2, 999))
    bent = np.tanh(samples * 10 / abs(samples).max())
    expected = bent * np.linalg.norm(samples) / np.linalg.norm(bent)
    np.testing.assert_allclose(applied("distortion[drive=20]", samples, RATE)[0], expected, atol=1e-4)
    np.testing.assert_array_equal(applied("reverse", samples, RATE)[0], samples[:, ::-1])
    np.testing.assert_array_equal(applied("avoid_clipping", samples / 4, RATE)[0], samples / 4)
    capped = applied("avoid_clipping", samples * 9, RATE)[0]
    np.testing.assert_allclose(capped, samples / abs(samples).max(), atol=1e-5)
    assert abs(capped).max() <= 1


@pytest.mark.parametrize("rate", [8000, 20000, 44100, 96000])
@pytest.mark.parametrize("codec", ["vorbis", "aac"])
def test_vorbis_and_aac_keep_the_timing_and_lose_more_at_a_lower_rate(codec, rate):
    samples = np.stack([tone(300, 30000, rate), tone(700, 30000, rate)]) * np.hanning(30000) + noise(
        (2, 30000), level=0.01
    )
    low, high = (applied(f"codec[format={codec},bitrate={each}]", samples, rate)[0] for each in (12000, 256000))
    assert level_db(high - samples) < min(level_db(low - samples), level_db(samples) - 20)
    assert applied(f"codec[format={codec}]", samples[:1, :5], rate)[0].shape == (1, 5)


def test_crops_and_segments_can_be_drawn_by_loudness(tmp_path):
    """A rumble is louder by its RMS, and quieter by its loudness."""
    samples = np.r_[tone(15, 3 * RATE, level=0.2), tone(2000, 3 * RATE, level=0.1)]
    corpus = wf.Corpus.open(write_wav(tmp_path / "a.wav", samples))
    tasks = [
        wf.Excerpts(corpus, seconds=0.5, min_lufs=-24),
        wf.Mixtures({"audio": corpus}, stems=["audio"], seconds=0.5, min_lufs=-24),
    ]
    for task, options in zip(tasks, ({"oversample": 12}, {}), strict=True):
        for row in wf.Loader(task, batch_size=12, **options).batch(0)["audio"]:
            assert pyloudnorm.Meter(RATE).integrated_loudness(row[0].astype(float)) > -24.1


def test_mixup_takes_its_share_of_the_rows(clips):
    named = clips.with_column("name", clips.table["id"]).with_column("heard", clips.table["id"])
    options = {"seconds": 0.05, "crop": "start", "labels": {"name": named.classes("name")}, "events": "heard"}
    batch = wf.Loader(wf.Excerpts(named, mixup=5, mixup_share=0.25, **options), batch_size=999, oversample=99).batch(0)
    is_mixed = batch["name"].max(axis=1) < 1
    assert is_mixed.mean() == pytest.approx(0.25, abs=0.04)
    np.testing.assert_array_equal(batch["heard_lengths"], 1 + is_mixed)
    plain = whole_batch(wf.Excerpts(named, seconds=0.05, crop="start"))
    for row in np.flatnonzero(~is_mixed)[:9]:
        np.testing.assert_array_equal(batch["audio"][row], plain["audio"][plain["ids"].index(batch["ids"][row])])


def test_a_metric_may_ask_for_the_mixture(tmp_path):
    def rest_of(reference, estimate, rate, mixture):
        return abs(mixture - 2 * estimate).max() + abs(mixture - reference).max()

    write_tracks(tmp_path, [4000], stems=("vocals", "drums"))
    corpus = wf.Corpus.open(tmp_path)
    scores = wf.score(
        lambda mixture: np.stack([mixture / 2] * 2), corpus, stems=["vocals", "drums"], metric=rest_of, permute=True
    )
    drums = corpus.audio(corpus.table["stem"].to_pylist().index("drums"))
    assert scores["rest_of"]["stems"]["vocals"] == pytest.approx(abs(drums).max(), abs=1e-6)
