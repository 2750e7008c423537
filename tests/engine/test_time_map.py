"""A burst of tone is put at a known time of each clip, and looked for where the map says that it went."""

import numpy as np
import pytest
from helpers import strongest_hz, tone, write_wav

import wavefeed as wf
from wavefeed.dsp.buffers import Buffers
from wavefeed.engine.job import Job
from wavefeed.sampling.keys import Dice

RATE, ROWS, BURST_SECONDS, BURST_HZ = 16000, 12, 1.0, 1000


@pytest.fixture(scope="module")
def burst(tmp_path_factory):
    envelope = np.exp(-(((np.arange(2 * RATE) / RATE - BURST_SECONDS) / 0.05) ** 2))
    return write_wav(tmp_path_factory.mktemp("burst") / "a.wav", tone(BURST_HZ, 2 * RATE, RATE) * envelope, RATE)


def run(burst, specs):
    """Crops of 1.5 s from different starts, after the effects."""
    task = wf.Examples(burst, {"audio": wf.Audio(seconds=1.5).apply(specs)})
    job = Job(Dice((0, 0), np.arange(ROWS), 0.0), np.zeros(ROWS, bool), task._numbering, Buffers())
    signal = task._graph.outputs["audio"].sound.made(job)
    return signal.rows.computed(), signal.origins[0].time, signal.origins[0].cuts.starts


@pytest.mark.parametrize(
    ("specs", "tolerance_seconds"),
    [
        (["gain"], 1e-4),
        (["speed[factor=1~0.3,p=0.7]", "shift[p=0.7]"], 1e-4),
        (["shift", "speed", "one_of[speed[factor=1.3],shift,clip[threshold=1]]"], 1e-4),
        (["time_stretch[factor=1~0.3]", "pitch_shift[semitones=0~5,p=0.7]"], 0.04),  # Each splices within 20 ms.
    ],
)
def test_the_map_finds_the_sound(burst, specs, tolerance_seconds):
    rows, time, starts = run(burst, specs)
    powers = [rows.row(row)[0].astype(float) ** 2 for row in range(ROWS)]
    found_seconds = np.array([np.average(np.arange(len(power)), weights=power) / RATE for power in powers])
    np.testing.assert_allclose(
        time.offset_seconds + time.scale * found_seconds,
        BURST_SECONDS - starts / RATE,
        atol=tolerance_seconds,
    )
    found_hz = [strongest_hz(rows.row(row)[0], RATE) for row in range(ROWS)]
    np.testing.assert_allclose(found_hz, BURST_HZ * 2 ** (time.semitones / 12), rtol=0.005)


@pytest.mark.parametrize("effect", ["shift[wrap=true,p=0.5]", wf.effects.Call(lambda x, rate: x, stretch=2, p=0.5)])
def test_rows_whose_movement_cannot_be_followed_say_so(burst, effect):
    assert 0 < np.isnan(run(burst, [effect])[1].offset_seconds).sum() < ROWS
