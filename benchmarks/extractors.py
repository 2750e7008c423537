"""Batches for pretrained models beside Transformers' extractors, and the constant-Q transform beside its peers."""

import functools

import librosa
import numpy as np
import torch
import transformers
from nnAudio.features import CQT1992v2, CQT2010v2

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import RATE_HZ, Workload

_ROWS = 16


def run(workload: Workload) -> None:
    corpus = wf.Corpus.open(workload.at(16000, "extractors").pack)
    corpus = corpus.filter(np.arange(len(corpus)) < _ROWS)
    clips = [corpus.audio(row)[0] for row in range(_ROWS)]
    cases = []
    for name in ("Whisper", "SeamlessM4T", "Parakeet", "AST", "Speech2Text"):
        extractor = getattr(transformers, f"{name}FeatureExtractor")()
        loader = wf.Loader(wf.Speech(corpus, collate=extractor), batch_size=_ROWS, shuffle=False, threads=0)
        padding = {} if name in ("Whisper", "AST") else {"padding": True}
        peer = functools.partial(extractor, clips, sampling_rate=16000, return_tensors="np", **padding)
        key = extractor.model_input_names[0]
        assert np.abs(loader.batch(0)[key] - peer()[key]).mean() < 1e-3
        cases.append((f"{_ROWS} clips", f"`{type(extractor).__name__}`", functools.partial(loader.batch, 0), peer))

    song = np.resize(wf.Corpus.open(workload.data / "ljspeech").audio(0)[0], 30 * RATE_HZ)
    cqt, chroma = (functools.partial(wf.Features.preset(name), song) for name in ("cqt", "chroma"))
    cases.append(("`cqt`, 30 s", "librosa", cqt, lambda: np.abs(librosa.cqt(song))))
    for kind in (CQT2010v2, CQT1992v2):
        peer = functools.partial(kind(verbose=False), torch.from_numpy(song))
        cases.append(("`cqt`, 30 s", f"nnAudio's `{kind.__name__}`", cqt, peer))
    cases.append(("`chroma`, 30 s", "librosa", chroma, lambda: librosa.feature.chroma_cqt(y=song, tuning=0)))

    rows = []
    for title, against, ours, peer in cases:
        with cores(1), torch.no_grad():
            ours_ms, peer_ms = (1000 * each for each in median_seconds({"ours": ours, "peer": peer}).values())
        rows.append([title, against, f"{ours_ms:.2f}", f"{peer_ms:.1f}", f"{peer_ms / ours_ms:.1f}×"])
    print_table(["Features", "Against", "wavefeed, ms", "Peer, ms", "Ratio"], rows)
