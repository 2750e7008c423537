import numpy as np
import pytest
import torch
from helpers import noise, refused
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf


class Mirror(torch.nn.Module):
    """The model behind the reference values, with bytesep's interface."""

    def forward(self, input_dict):
        assert not self.training
        assert not torch.is_grad_enabled()
        batch = input_dict["waveform"]
        return {"waveform": batch - batch.mean(-1, keepdim=True) + 0.5 * batch.flip(-1)}


def test_bytesep_s_stitching(shared):
    arrays, model = np.load(shared / "reference/bytesep/separator.npz"), Mirror()
    inputs = [name for name in arrays if name.startswith("x_")]
    assert len(inputs) > 3
    for name in inputs:
        ours = wf.Separator(model, segment=64, batch_size=3)(arrays[name])
        np.testing.assert_allclose(ours, arrays[name.replace("x", "y")], atol=1e-5)
    assert model.training


@given(
    st.integers(0, 300),
    st.integers(1, 70),
    st.integers(1, 4),
    st.sampled_from(["center", "crossfade", 0, 0.1, 0.9]),
    st.booleans(),
)
def test_an_identity_model_returns_its_input(length, segment, batch_size, overlap, as_tensor):
    audio, sizes = noise((2, length)), []

    def model(batch):
        sizes.append(len(batch))
        return np.stack([batch, -batch], axis=1)

    separator = wf.Separator(model, segment=segment, batch_size=batch_size, overlap=overlap)
    result = separator(torch.from_numpy(audio) if as_tensor else audio)
    assert torch.is_tensor(result) == as_tensor
    np.testing.assert_allclose(result, [audio, -audio], rtol=0 if overlap == "center" else 1e-6)
    assert max(sizes) <= batch_size


def test_segments_fade_into_each_other():
    levels = iter([0, 1])
    result = wf.Separator(lambda batch: batch + next(levels), segment=8, overlap=0.5)(np.zeros(12))
    np.testing.assert_allclose(result, [0, 0, 0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1], atol=1e-6)


def test_a_frozen_layer_stays_frozen():
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.BatchNorm1d(2).eval())
    np.testing.assert_allclose(wf.Separator(model, segment=9, device="cpu")(noise((2, 30))), noise((2, 30)), atol=1e-5)
    assert [layer.training for layer in model] == [True, False]


def test_a_condition_reaches_every_segment():
    for model in (lambda batch, hot: batch * hot[:, 1:, None], lambda d: d["waveform"] * d["condition"][:, 1:, None]):
        np.testing.assert_array_equal(wf.Separator(model, segment=8, batch_size=2)(noise(30), [0, 2]), 2 * noise(30))


def test_faults():
    with refused("61 samples", "segment of 64"):
        wf.Separator(lambda batch: batch[..., :-3], segment=64)(noise(99))
    with refused("(1, 1, 64)", "(1, 64)"):
        wf.Separator(lambda batch: batch[:, 0], segment=64)(noise(99))
    with refused("Transpose"):
        wf.Separator(abs, segment=64)(noise((99, 2)))
    with pytest.raises(IndexError, match="axis 0"):
        wf.Separator(lambda batch: batch[5], segment=64)(noise(99))


def test_a_module_gets_its_own_precision():
    result = wf.Separator(torch.nn.PReLU().bfloat16(), segment=8)(np.ones((1, 20)))
    assert (result.dtype, result.sum()) == (np.float32, 20)
