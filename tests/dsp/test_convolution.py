import numpy as np
import pytest
import scipy.signal
from helpers import noise, write_wav

import wavefeed as wf


@pytest.mark.parametrize("response_length", [1, 700, 1025, 3000, 5000, 20000])
def test_every_size_of_transform_agrees_with_scipy(tmp_path, response_length):
    for direct in {0, response_length // 3, response_length - 1}:
        response = noise(response_length, 1)
        response[direct] = 0.75
        convolve = wf.Augment(wf.effects.ImpulseResponse(write_wav(tmp_path / f"{direct}.wav", response)))
        for length in (1, 13, 2049, 70001):
            dry = noise((2, length), 2)
            wet = scipy.signal.fftconvolve(dry, response[None].astype(float))[:, direct : direct + length]
            np.testing.assert_allclose(
                convolve(dry, 22050, seed=0), wet * np.linalg.norm(dry) / np.linalg.norm(wet), atol=1e-5
            )
