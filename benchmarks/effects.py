"""Each effect on the 32 LJSpeech clips, beside audiomentations or plain NumPy and SciPy."""

import functools
import statistics
from collections.abc import Callable

import audiomentations as am
import numpy as np
import soundfile
import soxr

import wavefeed as wf
from benchmarks import effect_peers
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import RATE_HZ, Workload
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.effects.spec import EFFECTS, parse
from wavefeed.sampling.keys import Dice

_PLAIN = {
    "reverb": effect_peers.reverb,
    "resample": effect_peers.resample,
    "codec[bitrate=6000]": effect_peers.opus,
    "codec[format=mulaw]": effect_peers.mulaw,
    "swap_channels": effect_peers.swap_channels,
    "pan": effect_peers.pan,
    "compressor": effect_peers.compressor,
    "pitch": effect_peers.pitch,
    "tempo": effect_peers.tempo,
    "warp": effect_peers.warp,
    "frequency_mask[size=27]": effect_peers.frequency_mask,
    "time_mask[size=300]": effect_peers.spectrogram_time_mask,
    "spec_augment": effect_peers.spec_augment,
    "dropout": effect_peers.dropout,
    "add": effect_peers.add,
    "multiply": effect_peers.multiply,
}


def _transforms(workload: Workload) -> dict[str, Callable[..., np.ndarray]]:
    room, rate = soundfile.read(workload.data / "rir" / "impulse_response_0.wav", always_2d=True)
    room_file = workload.folder / "room.wav"
    soundfile.write(room_file, soxr.resample(room[:, 0], rate, RATE_HZ), RATE_HZ, "FLOAT")
    rolloff = {"min_rolloff": 24, "max_rolloff": 24, "p": 1}
    lowpass, highpass = am.LowPassFilter(3000, 3000, **rolloff), am.HighPassFilter(300, 300, **rolloff)
    return {
        "volume": am.Normalize(p=1),
        "gain": am.Gain(-6, 6, p=1),
        "loudness": am.LoudnessNormalization(-23, -23, p=1),
        "clip": am.Clip(-0.25, 0.25, p=1),
        "polarity": am.PolarityInversion(p=1),
        f"overlay[{workload.noise_pack}]": am.AddBackgroundNoise(workload.noise_wavs, 3, 3, p=1),
        "noise": am.AddGaussianSNR(10, 30, p=1),
        "noise[color=pink]": am.AddColorNoise(10, 30, -3.01, -3.01, p=1),
        f"impulse_response[{room_file}]": am.ApplyImpulseResponse(room_file, p=1),
        "lowpass": lowpass,
        "highpass": highpass,
        "bandpass": am.BandPassFilter(1850, 1850, 1.67, 1.67, **rolloff),
        "equalizer[n=7]": am.SevenBandParametricEQ(p=1),
        "codec[format=mp3,bitrate=32000]": am.Mp3Compression(32, 32, preserve_delay=True, p=1),
        "speed": am.Resample(int(RATE_HZ / 1.1), int(RATE_HZ / 0.9), p=1),
        "time_stretch": am.TimeStretch(0.9, 1.1, leave_length_unchanged=False, p=1),
        "pitch_shift": am.PitchShift(-2, 2, p=1),
        "time_stretch[method=spectral]": am.TimeStretch(0.9, 1.1, leave_length_unchanged=False, p=1),
        "pitch_shift[method=spectral]": am.PitchShift(-2, 2, p=1),
        "limiter[ceiling=-12]": am.Limiter(-12, -12, 0.005, 0.005, 0.1, 0.1, "absolute", p=1),
        "shift": am.Shift(-0.1, 0.1, "seconds", rollover=False, fade_duration=0, p=1),
        "time_mask[n=1,size=700,domain=signal]": am.TimeMask(0.1, 0.1, fade_duration=0, p=1),
        "one_of[lowpass,highpass]": am.OneOf([lowpass, highpass], p=1),
    }


def run(workload: Workload) -> None:
    corpus, features = wf.Corpus.open(workload.data / "ljspeech"), wf.Features.preset("tacotron2")
    clips = [corpus.audio(row)[0] for row in range(len(corpus))]
    spectra = {"spectrogram": list(map(features.spectrogram, clips)), "features": list(map(features, clips))}
    transforms = _transforms(workload)
    rows, ratios = [], []
    for spec, peer in (transforms | _PLAIN).items():
        inputs = spectra.get(parse(spec).domain, clips)
        if spec in ("swap_channels", "pan"):
            inputs = [np.stack([clip, -clip]) for clip in clips]
        call = functools.partial(peer, sample_rate=RATE_HZ) if spec in transforms else peer
        with cores(1):
            us = {name: 1e6 * seconds / len(clips) for name, seconds in _timed(spec, call, inputs).items()}
        ratios += [us["peer"] / us["batch"]] * (spec in transforms)
        name = spec.replace(f"{workload.folder}/", "")
        against = f"`{type(peer).__name__}`" if spec in transforms else "NumPy, SciPy"
        times = [f"{us[side]:,.0f}" if side in us else "" for side in ("batch", "peer", "alone")]
        rows.append([f"`{name}`", against, *times[:2], f"{us['peer'] / us['batch']:.1f}×", times[2]])
    print_table(["Effect", "Against", "wavefeed, µs", "Peer, µs", "Ratio", "`Augment`, µs"], rows)
    print(f"\nGeometric mean against audiomentations: {statistics.geometric_mean(ratios):.1f}×")
    on_audio = {name for name, effect in EFFECTS.items() if effect.domain != "notes"}
    if unmeasured := sorted(on_audio - {parse(spec).name for spec in transforms | _PLAIN}):
        print(f"Not measured, for lack of a peer: {', '.join(unmeasured)}")


def _timed(spec: str, peer: Callable[[np.ndarray], object], inputs: list[np.ndarray]) -> dict[str, float]:
    """The effect as the loader runs it, draws included. Both sides get fresh inputs, which they may overwrite."""
    effect, buffers, state = parse(spec), Buffers(spares=2), {}
    is_waveform = effect.domain in WAVEFORM_DOMAINS
    dice = Dice((0,), np.arange(len(inputs)), 0.0)

    def refill(name: str) -> None:
        state.clear()
        if name == "batch":
            rate = RATE_HZ if is_waveform else RATE_HZ / 256
            state[name] = Rows.stacked(list(map(np.atleast_2d, inputs)), rate, buffers, "input")
        else:
            state[name] = [values.copy() for values in inputs]

    def one_by_one(name: str, call: Callable[[np.ndarray], object]) -> None:
        for values in state[name]:
            call(values)

    contenders = {
        "batch": lambda: effect.apply(state["batch"], effect.draw(dice, state["batch"])),
        "peer": functools.partial(one_by_one, "peer", peer),
    }
    if is_waveform:
        alone = functools.partial(wf.Augment(effect), rate=RATE_HZ, seed=0)
        contenders["alone"] = functools.partial(one_by_one, "alone", alone)
    return median_seconds(contenders, before=refill)
