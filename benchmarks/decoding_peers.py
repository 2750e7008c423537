"""Other decoders, each in its quickest forms. Those that are not installed are left out."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
import soxr
import torch

from benchmarks import torch_peer

CLIP_RATE_HZ, WINDOW_SECONDS, BATCH_ROWS = 16000, 5, 8

Reader = Callable[[str, int, float | None], np.ndarray]  # A file, the rate wanted, and where a window starts.
Featuriser = Callable[[tuple[str, ...]], int]  # Makes the filter banks of files, and counts their frames.


def with_soundfile(path: str, rate: int, start: float | None) -> np.ndarray:
    window = {} if start is None else {"start": int(start * rate), "frames": WINDOW_SECONDS * rate}
    return _with_soxr(*soundfile.read(path, dtype="float32", always_2d=True, **window), rate)


def with_pyav(path: str, rate: int, start: float | None) -> np.ndarray:
    with av.open(path) as container:
        stream, fifo = container.streams.audio[0], av.AudioFifo()
        if start is not None:
            container.seek(int(start / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            frame.pts = None
            fifo.write(frame)
            if start is not None and fifo.samples >= WINDOW_SECONDS * rate:
                break
    return av.AudioResampler("fltp", rate=rate).resample(fifo.read())[0].to_ndarray()


def readers(any_file: Path) -> dict[str, Reader]:
    """Those that read windows, too. torchcodec needs the system's FFmpeg."""
    found: dict[str, Reader] = {"soundfile + soxr": with_soundfile, "PyAV": with_pyav}
    with contextlib.suppress(ImportError):
        import avioflow

        def with_avioflow(path: str, rate: int, start: float | None) -> np.ndarray:
            decoder = avioflow.AudioDecoder(output_sample_rate=rate)
            decoder.load_file(path)
            return decoder.get_samples() if start is None else decoder.get_samples(start, start + WINDOW_SECONDS)

        avioflow.set_log_level("quiet")
        found["avioflow"] = with_avioflow
    with contextlib.suppress(ImportError, OSError, RuntimeError):
        from torchcodec.decoders import AudioDecoder

        def with_torchcodec(path: str, rate: int, start: float | None) -> np.ndarray:
            window = () if start is None else (start, start + WINDOW_SECONDS)
            return AudioDecoder(path, sample_rate=rate).get_samples_played_in_range(*window).data.numpy()

        AudioDecoder(any_file)
        found["torchcodec"] = with_torchcodec
    with contextlib.suppress(ImportError):
        found |= _sphn_readers()
    return found


def featurisers(any_file: Path) -> dict[str, Featuriser]:
    found = {name: functools.partial(_each, reader) for name, reader in readers(any_file).items()}
    with contextlib.suppress(ImportError):
        found |= _mlx_featurisers()
    with contextlib.suppress(ImportError):
        found |= _dali_featurisers()
    return found


def _with_soxr(samples: np.ndarray, own_rate: int, rate: int) -> np.ndarray:
    """From frames × channels to channels × frames."""
    return (samples if own_rate == rate else soxr.resample(samples, own_rate, rate, "HQ")).T


def _featurised_frames(samples: np.ndarray) -> int:
    return torch_peer.kaldi_features(torch.from_numpy(samples)).shape[1]


def _each(reader: Reader, paths: tuple[str, ...]) -> int:
    return sum(_featurised_frames(reader(path, CLIP_RATE_HZ, None)[0]) for path in paths)


def _sphn_readers() -> dict[str, Reader]:
    import sphn

    def reader(resample: Callable[[np.ndarray, int, int], np.ndarray]) -> Reader:
        def read(path: str, rate: int, start: float | None) -> np.ndarray:
            window = () if start is None else (start, WINDOW_SECONDS)
            samples, own_rate = sphn.read_opus(path) if path.endswith(".opus") else sphn.read(path, *window)
            return samples if own_rate == rate else resample(samples, own_rate, rate)

        return read

    return {"sphn": reader(sphn.resample), "sphn + soxr": reader(lambda samples, *rates: _with_soxr(samples.T, *rates))}


def _mlx_featurisers() -> dict[str, Featuriser]:
    import mlx.data

    def featurise(asked_rate: int, paths: tuple[str, ...]) -> int:
        files = mlx.data.buffer_from_vector([{"audio": path.encode()} for path in paths])
        options = {"info_key": "rate", "info_type": mlx.data.LoadAudioInfo.SampleRate, "sample_rate": asked_rate}
        return sum(
            _featurised_frames(_with_soxr(clip["audio"], asked_rate or clip["rate"].item(), CLIP_RATE_HZ)[0])
            for clip in files.load_audio("audio", info=True, **options)
        )

    return {"mlx-data": functools.partial(featurise, CLIP_RATE_HZ), "mlx-data + soxr": functools.partial(featurise, 0)}


def _dali_featurisers() -> dict[str, Featuriser]:
    from nvidia.dali import fn, pipeline_def

    @functools.cache  # In the untimed run, whose choice of cores its thread inherits.
    @pipeline_def(batch_size=BATCH_ROWS, num_threads=1, device_id=None, exec_async=False, exec_pipelined=False)
    def pipeline(paths: tuple[str, ...], has_features: bool) -> Any:
        content, _ = fn.readers.file(files=list(paths))
        samples, _ = fn.decoders.audio(content, sample_rate=CLIP_RATE_HZ, downmix=True)
        if not has_features:
            return samples
        power = fn.spectrogram(fn.preemphasis_filter(samples), nfft=512, window_length=400, window_step=160)
        return fn.to_decibels(fn.mel_filter_bank(power, nfilter=80, sample_rate=CLIP_RATE_HZ), reference=1.0)

    def featurise(has_features: bool, paths: tuple[str, ...]) -> int:
        batches = (pipeline(paths, has_features).run()[0] for _ in range(len(paths) // BATCH_ROWS))
        clips = (clip for batch in batches for clip in batch)
        return sum(clip.shape()[1] if has_features else _featurised_frames(np.asarray(clip)) for clip in clips)

    return {"DALI": functools.partial(featurise, True), "DALI + `torch.stft`": functools.partial(featurise, False)}
