import numpy as np
import pytest
from helpers import RATE, applied, level_db, noise, refused, strongest_hz, tone, whole_batch, write_corpus, write_wav

import wavefeed as wf
from wavefeed.dsp.rows import Rows
from wavefeed.effects import noise_stream
from wavefeed.effects.spec import parse
from wavefeed.loader.loader import feed_of
from wavefeed.sampling.keys import Dice


def snr_of(clean, mixed):
    """Peak to peak, where `clean` is silent in its second half and peaks in its first, far above the noise."""
    half = clean.shape[-1] // 2
    scale = np.vdot(mixed[..., :half], clean[..., :half]) / np.vdot(clean, clean)
    return 20 * np.log10(np.abs(scale * clean).max() / np.abs(mixed - scale * clean).max())


def half_tone(samples, rate=RATE):
    return np.concatenate([tone(440, samples // 2, rate), np.zeros(samples // 2, np.float32)])


def test_overlay_matches_deepspeech_from_the_same_start(deepspeech, tmp_path):
    cases, arrays = deepspeech
    for name in ("noise0", "noise1"):
        write_wav(tmp_path / f"{name}.wav", arrays[name], 16000, "FLOAT")
    overlays = [case for case in cases if "noise_cycle" in case]
    assert len(overlays) == 3
    for case in overlays:
        spec = case["spec"].replace("[", f"[source={tmp_path},")
        effect, start = parse(f"deepspeech[{spec}]"), 0
        for given_name, expected_name in zip(case["inputs_in_order"], case["outputs"], strict=True):
            rows = Rows.single(arrays[given_name][None], 16000)
            drawn = effect.draw(Dice((), np.arange(1), 0.0), rows) | {"start": np.array([start])}
            np.testing.assert_allclose(effect.apply(rows, drawn).row(0)[0], arrays[expected_name], rtol=0, atol=1e-6)
            start += int(drawn["layers"][0] * rows.lengths[0])


def test_a_short_noise_wraps_round_for_epochs(tmp_path):
    """The explanation says where the noise was read."""
    hum = noise(4410, 50)
    source = write_wav(tmp_path / "noise/hum.wav", hum)
    corpus = wf.Corpus.open(write_corpus(tmp_path / "speech", [20000, 3000]))
    task = wf.Speech(corpus, features=None, augment=f"overlay[source={source},snr=6]")
    loader, starts = wf.Loader(task, batch_size=1), set()
    for k, batch in enumerate(batch for _ in range(3) for batch in loader):
        (drawn,) = loader.explain(k)[0]["effects"]
        clean = corpus.audio(int(batch["ids"][0][1:]))[0]
        added = np.resize(np.roll(hum, -drawn["start"]), len(clean))
        mixed = clean + added * np.linalg.norm(clean) / np.linalg.norm(added) / 10 ** (6 / 20)
        np.testing.assert_allclose(batch["audio"][0], mixed, atol=1e-6)
        starts.add((drawn["source_id"], drawn["start"]))
    assert len(starts) == 6


@pytest.mark.parametrize("noise_rate", [RATE, 16000])
def test_mostly_silent_noise_is_still_added(tmp_path, noise_rate):
    source = write_wav(tmp_path / "a.wav", np.concatenate([noise(8000), np.zeros(72000)]), noise_rate)
    augment, clean = wf.Augment(f"overlay[source={source},snr=20]"), half_tone(4000)
    for seed in range(30):
        assert level_db(clean) - level_db(augment(clean, RATE, seed=seed) - clean) == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(("speech_channels", "noise_channels"), [(2, 1), (1, 2), (2, 2), (2, 3)])
def test_overlay_by_peaks_across_channels_and_rates(tmp_path, speech_channels, noise_channels):
    hum = np.stack([tone(3000, 48000, 48000, 0.3 / (1 + channel)) for channel in range(noise_channels)])
    clean = np.stack([half_tone(16000, 16000) / (1 + channel) for channel in range(speech_channels)])
    source = write_wav(tmp_path / "a.wav", hum, 48000)
    mixed = wf.Augment(f"deepspeech[overlay[source={source},snr=15]]")(clean, 16000, seed=1)
    assert snr_of(clean, mixed) == pytest.approx(15, abs=0.1)
    assert np.abs(mixed).max() == pytest.approx(np.abs(clean).max())
    assert all(strongest_hz(channel[8000:], 16000) == pytest.approx(3000, abs=3) for channel in mixed)


def test_noise_is_the_same_held_streamed_or_packed(clips, noise_folder, tmp_path, monkeypatch):
    def overlaid(source):
        return whole_batch(wf.Speech(clips, features=None, augment=f"overlay[source={source},layers=2~1]"))["audio"]

    held = overlaid(noise_folder)
    wf.Corpus.open(noise_folder).pack(tmp_path / "pack", rate=RATE, storage="float32")
    monkeypatch.setattr(noise_stream, "_HELD_BYTES", 0)
    for source in (noise_folder, tmp_path / "pack"):
        np.testing.assert_allclose(overlaid(source), held, rtol=0, atol=1e-5)


def test_unusable_noise_is_refused_when_the_task_is_built(clips, tmp_path):
    with refused("overlay", "gone", "cannot be opened"):
        wf.Speech(clips, augment=f"overlay[source={tmp_path / 'gone'}]")
    for length in (0, 999):
        with refused("overlay", "empty or wholly silent"):
            wf.Speech(clips, augment=f"overlay[source={write_wav(tmp_path / 'a.wav', np.zeros(length))}]")


@pytest.mark.parametrize("channels", [1, 2])
def test_overlay_reaches_its_ratio_of_powers_and_leaves_the_clip_in(shared, ljspeech, channels):
    clean = ljspeech.audio(1).repeat(channels, axis=0)
    augment = wf.Augment(f"overlay[source={shared / 'data/noise'},snr=7,layers=2]")
    for seed in range(5):
        assert level_db(clean) - level_db(augment(clean, RATE, seed=seed) - clean) == pytest.approx(7, abs=1e-3)


def test_overlay_keeps_a_peak_above_full_scale(noise_folder):
    mixed = wf.Augment(f"overlay[source={noise_folder},snr=60,measure=peak]")(tone(440, 4000, level=3), RATE, seed=0)
    np.testing.assert_allclose(mixed, tone(440, 4000, level=3), atol=0.01)


def test_the_source_may_be_an_sdb_a_csv_or_have_an_equals_sign(shared, tmp_path):
    folder = write_wav(tmp_path / "lang=en/a.wav", noise(500)).parent
    for source in (shared / "reference/deepspeech/opus.sdb", shared / "data/deepspeech/librivox/test.csv", folder):
        mixed = wf.Augment(f"overlay[source={source},snr=0]")(tone(440, 4000), RATE, seed=0)
        assert level_db(mixed - tone(440, 4000)) == pytest.approx(level_db(tone(440, 4000)), abs=1e-3)


@pytest.mark.parametrize("noise_channels", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("noise_samples", [3000, 40000])
def test_each_channel_gets_other_noise_at_one_level(tmp_path, noise_channels, noise_samples):
    looped = np.tile(noise((noise_channels, noise_samples // 4), 5), 4)
    source, clean = write_wav(tmp_path / "a.wav", looped), np.stack([tone(440, 9000)] * 4)
    for seed in range(3):
        added = wf.Augment(f"overlay[{source},snr=10,layers=1..2]")(clean, RATE, seed=seed) - clean
        assert [level_db(clean) - level_db(channel) for channel in added] == pytest.approx([10] * 4, abs=0.6)
        assert np.abs(np.corrcoef(added) - np.eye(4)).max() < 0.2


def test_noise_of_more_channels_gives_its_first_in_step(tmp_path):
    hum, clean = noise((8, 5000), 5), noise((4, 3000))
    mixed, drawn = applied(f"overlay[{write_wav(tmp_path / 'a.wav', hum)},snr=0]", clean, RATE)
    added = np.roll(hum[:4], -drawn["start"], axis=1)[:, :3000]
    np.testing.assert_allclose(mixed, clean + added * np.linalg.norm(clean) / np.linalg.norm(added), atol=1e-6)


@pytest.mark.parametrize("spec", ["overlay[{},layers=1..3,p=0.8]", "deepspeech[overlay[{}],volume[dbfs=-3..6]]"])
def test_a_device_gives_each_channel_the_hosts_noise(tmp_path, noise_folder, spec):
    for number in range(6):
        write_wav(tmp_path / f"{number}.wav", noise((4, 3000 + 2500 * number), number))
    task = wf.Excerpts(tmp_path, channels=None, augment=spec.format(noise_folder))
    loader = wf.Loader(task, batch_size=6, shuffle=False, device="cpu", compute="device")
    np.testing.assert_allclose(loader.batch(0)["audio"], whole_batch(task)["audio"], atol=2e-5)
    assert "overlay on cpu" in feed_of(loader).take_tally().stage_seconds


@pytest.fixture
def split_noise(tmp_path):
    for number, split in enumerate(["train", "train", "test", "test"]):
        write_wav(tmp_path / f"noise/{split}/{split}{number}.wav", noise(3000, number))
    return tmp_path / "noise"


@pytest.mark.parametrize("spec", ["overlay[{}]", "impulse_response[{}]", "deepspeech[overlay[{}]]"])
def test_a_source_with_several_splits_needs_one_chosen(clips, split_noise, spec):
    def heard(options):
        loader = wf.Loader(wf.Speech(clips, features=None, augment=spec.format(options)), batch_size=37)
        return {"test" in row["effects"][0]["source_id"] for row in loader.explain(0)}

    with refused("several splits: test, train", "split=train]", "split=all"):
        heard(split_noise)
    assert heard(f"{split_noise},split=train") == {False}
    assert heard(f"{split_noise},split=all") == {False, True}
    with refused("dev", "train"):
        heard(f"{split_noise},split=dev")


def test_a_source_may_be_opened_already_or_be_a_list(split_noise):
    def mixed(source, **options):
        return wf.Augment(wf.effects.Overlay(source, **options))(tone(440, 9000), RATE, seed=0).tolist()

    corpus = wf.Corpus.open(split_noise)
    for source in (corpus, [corpus], [wf.Corpus.open(split_noise, split=split) for split in ("train", "test")]):
        with refused("several splits"):
            mixed(source)
    assert mixed(corpus, split="train") == mixed([split_noise], split="train") == mixed(split_noise / "train")
    assert mixed(corpus, split="all") == mixed(split_noise, split="all") != mixed(corpus, split="train")


def test_the_split_of_a_source_in_a_recipe_and_in_a_command(split_noise, tmp_path, command):
    write_corpus(tmp_path / "speech", [3000, 4000])
    recipe = 'corpus: speech\nspeech:\n  augment: ["overlay[noise,snr=-5..20{}]"]\nloader: {{batch_size: 2}}\n'
    (tmp_path / "run.yaml").write_text(recipe.format(",split=train"))
    for row in wf.Recipe.load(tmp_path / "run.yaml").loader().explain(0):
        assert "train" in row["effects"][0]["source_id"]
        assert -5 < row["effects"][0]["snr"] < 20
    message = command("export", "speech", "out", "--augment", "overlay[noise]", status=1)
    assert "overlay[source=…,split=train]" in message
    command("export", "speech", "out", "--augment", "overlay[noise,split=train,snr=-5..20]")
    assert len(wf.Corpus.open("out")) == 2
