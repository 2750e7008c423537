"""Compiling on a second core.

Numba compiles one kernel at a time, and a first batch spends half of its wait on the decoders. Meanwhile another
process runs the task's effects and features on noise, which leaves their kernels in the cache. It runs no user's code.
"""

import contextlib
import pickle
import subprocess
import sys
import threading
from typing import BinaryIO

import numpy as np

from wavefeed.dsp import jit
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.single_clips import Augment
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Node
from wavefeed.system.threads import usable_cores
from wavefeed.tasks.examples import Examples

_RATE_HZ = 16000
_PROGRAM = f"import sys, {__name__} as module; module.exercise(sys.stdin.buffer)"
_once = threading.Lock()


def start_if_cold(task: Examples) -> None:
    if usable_cores() < 2 or not jit.starts_cold() or not _once.acquire(blocking=False):
        return
    graph = task._graph
    chains = [chain for node in graph.nodes(Node) for chain in node.all_chains]
    effects = [step.effect.name for chain in chains for step in chain.steps(*WAVEFORM_DOMAINS)]
    if len(task._clips) and (task._clips.integers("rate") != graph.rate).any():
        effects.insert(0, "speed")  # It has the resampler.
    features = [each.features for each in graph.nodes(FeatureFrames) if not each.features.function]
    threading.Thread(target=_run, args=[pickle.dumps((effects, features))], daemon=True).start()


def _run(work: bytes) -> None:
    with contextlib.suppress(OSError):  # What it does not compile, this process will.
        subprocess.run([sys.executable, "-P", "-c", _PROGRAM], input=work, capture_output=True, check=False)


def exercise(work: BinaryIO) -> None:
    effects: list[str]
    features: list[Features]
    effects, features = pickle.load(work)
    noise = np.random.default_rng(0).normal(0, 0.1, _RATE_HZ).astype(np.float32)
    for name in effects:
        with contextlib.suppress(WavefeedError):  # A user's effect, or one that needs a source.
            Augment(name)(noise, _RATE_HZ, seed=0)
    for each in features:
        each(noise)
