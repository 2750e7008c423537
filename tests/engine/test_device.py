"""The PyTorch path against the host's. Without a GPU it runs on the CPU, and on `meta`, whose values cannot be read."""

import collections
import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import bits, every_effect, noise, refused, write_corpus, write_tracks, write_wav

import wavefeed as wf
from wavefeed.dsp.gpu import tensors_in
from wavefeed.effects.spec import parse
from wavefeed.features.presets import PRESETS
from wavefeed.loader.loader import feed_of

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
# Those that have a PyTorch version for their default settings. Any other must stay on the host.
ON_DEVICE = {
    "add", "bandpass", "clip", "dropout", "equalizer", "frequency_mask", "gain", "highpass", "impulse_response",
    "loudness", "lowpass", "multiply", "noise", "overlay", "pan", "pitch", "polarity", "reverb", "shift",
    "spec_augment", "swap_channels", "tempo", "time_mask", "volume", "warp",
}  # fmt: skip
VARIANTS = [
    "overlay[SOURCE,layers=2~1,measure=rms]",
    "noise[color=pink]",
    "noise[color=brown]",
    "codec[format=mulaw]",
    "shift[wrap=true,ms=0~900]",
    "clip[relative=true]",
    "polarity[per_channel=true]",
    "highpass[cutoff=20,order=3~2]",
    "equalizer[shape=lowshelf,q=20]",
    "reverb[decay=0]",
    "one_of[gain,lowpass,p=0.8]",
    "warp[nt=2~1,nf=2~1,wf=0.2]",
    "spec_augment[warp=5,time_share=0.3]",
    "spec_augment[fill=zero]",
    "tempo[factor=1~0.5]",
    "multiply[domain=spectrogram]",
    "time_mask[domain=signal,size=30]",
    "frequency_mask[domain=features]",
]

pytestmark = pytest.mark.parametrize("device", DEVICES)


def compare(task, device, share, **options):
    """Each array within `share` of its largest value. Returns the stages that ran on the device."""
    host, placed = (
        wf.Loader(task, batch_size=12, clock=0.5, **options, **more)
        for more in ({}, {"device": device, "compute": "device"})
    )
    expected, ours = host.batch(1), placed.batch(1)
    assert list(ours) == list(expected)
    for key, values in expected.items():
        if isinstance(values, np.ndarray):
            assert (ours[key].device.type, ours[key].is_contiguous()) == (device, True)
            np.testing.assert_allclose(ours[key].cpu(), values, rtol=0, atol=share * np.abs(values).max(), strict=True)
        else:
            assert ours[key] == values
    wf.Loader(task, batch_size=12, clock=0.5, device="meta", compute="device").batch(1)  # Raises if anything waits.
    return [
        stage.removesuffix(f" on {device}")
        for stage in feed_of(placed).take_tally().stage_seconds
        if stage.endswith(device)
    ]


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    write_tracks(folder := tmp_path_factory.mktemp("songs"), [22050, 16000, 3000], rate=22050)
    return wf.Corpus.open(folder).pack(folder / "pack")


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*every_effect("SOURCE"), *VARIANTS])
def test_each_effect(device, pack, songs, noise_folder, spec):
    effect = parse(spec.replace("SOURCE", str(noise_folder)))
    suits = spec in VARIANTS or effect.name in ON_DEVICE
    features = wf.Features(log=None) if effect.domain == "spectrogram" else "tacotron2"
    stages = compare(
        wf.Speech(pack, augment=effect, audio=True, features=features),
        device,
        1e-4 if effect.domain != "sample" else 0.02,
    )
    assert (effect.name in stages) == suits
    if effect.domain in ("sample", "signal"):
        task = wf.Mixtures(
            songs, stems=["vocals", "accompaniment"], seconds=0.6, hop_seconds=0.01, layers=2, augment=effect
        )
        stages = compare(task, device, 2e-5)
        assert (effect.name in stages) == suits


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("normalize", [None, "utterance", "corpus"])
@pytest.mark.parametrize("seconds", [None, 0.4])
def test_each_preset(device, clips, preset, normalize, seconds):
    own_band = {"rate": 22050} if preset == "vocos" else {}  # Above the clips' band, it would show only rounding.
    features = wf.Features.preset(preset, normalize=normalize, mean=None, std=None, **own_band)
    task = wf.Speech(clips, features=features, text=None, seconds=seconds, frames_per_step=7, feature_pad=-3)
    assert "features" in compare(task, device, 1e-3)


def test_a_mostly_silent_noise_source(device, pack, tmp_path):
    write_wav(tmp_path / "a.wav", np.pad(noise(3000), (20000, 50000)))
    assert "overlay" in compare(wf.Speech(pack, features=None, augment=f"overlay[{tmp_path}]"), device, 2e-5)


def test_a_stem_that_has_ended(device, tmp_path):
    write_tracks(tmp_path, [40000], ["drums", "vocals"], 22050)
    write_wav(tmp_path / "t0/vocals.wav", noise((2, 10)))
    task = wf.Mixtures(
        tmp_path, stems=["vocals", "drums"], mix="aligned", seconds=0.1, hop_seconds=0.001, augment="volume"
    )
    assert "volume" in compare(task, device, 2e-5)


def test_the_users_settings_change_nothing(device, pack, noise_folder):
    loader = wf.Loader(
        wf.Speech(pack, augment=["noise", f"overlay[{noise_folder}]"]), batch_size=3, device=device, compute="device"
    )
    size, expected = len(pickle.dumps(loader)), loader.batch(0)["features"]
    assert len(pickle.dumps(loader)) < size + 5000
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast(device):
            torch.testing.assert_close(loader.batch(0)["features"], expected, rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)


def test_host_effects_keep_their_place(device, pack, songs):
    class Halve(wf.Effect):
        def apply_row(self, values, rate, drawn):
            return values / 2

        def apply_torch(self, rows, drawn):
            rows.values.mul_(0.5)
            return rows

    task = wf.Speech(pack, features=None, augment=["gain", lambda samples, rate: np.tanh(samples), Halve(), "clip"])
    assert compare(task, device, 1e-6) == ["halve", "clip", "collate"]
    options = {"stems": ["vocals", "drums"], "seconds": 0.1, "hop_seconds": 0.05, "conditional": True}
    assert compare(wf.Mixtures(songs, **options, augment={"vocals": "lowpass", "mixture": "codec"}), device, 0) == [
        "collate"
    ]
    assert compare(wf.Mixtures(songs, **options, augment={"vocals": "speed", "mixture": "noise"}), device, 2e-5) == [
        "mix",
        "noise",
        "collate",
    ]


def test_threads_change_no_bit(device, pack, noise_folder):
    specs = [spec for spec in every_effect(noise_folder) if parse(spec).name in ON_DEVICE]
    options = {"batch_size": 5, "clock": 0.5, "device": device, "compute": "device"}
    one, other = (
        [
            bits({key: np.asarray(value.cpu() if torch.is_tensor(value) else value) for key, value in batch.items()})
            for batch in loader
        ]
        for loader in (wf.Loader(wf.Speech(pack, augment=specs), threads=threads, **options) for threads in (0, 3))
    )
    assert one == other


def test_scores_and_the_separator_stay_on_the_device(device):
    reference, estimate = noise((2, 2, 3000)), noise((2, 2, 3000)) + noise((2, 2, 3000), 1, 0.1)
    for name in wf.metrics.__all__:
        ours = getattr(wf.metrics, name)(torch.tensor(reference, device=device), torch.tensor(estimate, device=device))
        ours = torch.stack(list(ours))
        np.testing.assert_allclose(ours.cpu(), getattr(wf.metrics, name)(reference, estimate), atol=1e-6)
        assert ours.device.type == device
    unread = torch.empty((2, 99), device="meta")
    separated = wf.Separator(torch.nn.Conv1d(2, 2, 1), segment=20, overlap=0.25, device="meta")(unread)
    assert all(
        getattr(wf.metrics, name)(unread, separated).is_meta
        for name in ("sdr", "si_sdr", "global_sdr", "framewise_sdr")
    )


def test_run_says_what_ran_where(device, command):
    write_corpus(Path("in"), [3000, 4000])
    Path("run.yaml").write_text("corpus: in\nspeech: {augment: [speed, gain]}\nloader: {batch_size: 2}")
    stages = command("run", "run.yaml", "--device", device, "--compute", "device")["stage_seconds"]
    assert list(stages)[2:6] == ["speed", "upload", f"gain on {device}", f"features on {device}"]
    assert "needs one" in command("run", "run.yaml", "--compute", "device", status=1)
    with refused("GPU(s)"):
        wf.Recipe.load("run.yaml").loader(device="cuda:99", compute="device").batch(0)


@pytest.mark.parametrize("compute", ["host", "device"])
def test_a_changed_default_device_moves_none_of_our_tensors(device, pack, noise_folder, compute):
    task = wf.Speech(pack, augment=every_effect(noise_folder), audio=True)
    for each in (task, wf.Speech(pack)):
        loader = wf.Loader(each, batch_size=4, clock=0.5, device=device, compute=compute)
        expected = loader.batch(0)["features"]
        with torch.device("meta"):
            assert torch.equal(loader.batch(0)["features"], expected)


def test_tensors_are_found_in_whatever_a_transform_returns(device):
    @dataclasses.dataclass(slots=True)
    class Slotted:
        values: object

    @dataclasses.dataclass
    class Nested:
        inner: object

    tensors = [torch.zeros(1, device=device) for _ in range(4)]
    batch = Nested(
        {"a": [Slotted(tensors[0]), (Nested(Slotted(tensors[1])),)], "b": collections.UserDict(c=tensors[2])}
    )
    batch.extra, batch.itself = tensors[3], batch
    assert sorted(map(id, tensors_in(batch))) == sorted(map(id, tensors))
