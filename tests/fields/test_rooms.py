import numpy as np
import pyroomacoustics as pra
import pytest
import scipy.signal
import soundfile
from helpers import noise, refused, whole_batch, write_wav

import wavefeed as wf

RATE = 16000


def expected_in(room, dry, direct, end=None):
    return scipy.signal.fftconvolve(dry, room[:, :end], axes=1)[:, direct : direct + dry.shape[1]]


@pytest.mark.parametrize("early_ms", [None, 0, 50])
@pytest.mark.parametrize(("name", "channels"), [("real_8ch", None), ("real_8ch", 1), ("sim_1ch", 1), ("rir48000", 1)])
def test_convolve_equals_scipy_s(shared, tmp_path, name, channels, early_ms):
    room, rate = soundfile.read(path := shared / f"data/rir/{name}.wav", always_2d=True)
    room = room.T[:channels]
    direct = abs(room).max(axis=0).argmax()
    end = None if early_ms is None else direct + 1 + round(early_ms * rate / 1000)
    for length in (300, 70001):
        write_wav(tmp_path / f"{length}.wav", noise(length), rate)
    corpus = wf.Corpus.open(tmp_path)
    batch = whole_batch(wf.Examples(corpus, {"wet": wf.Audio().convolve(wf.Audio(path, channels=channels), early_ms)}))
    for row, length in enumerate(batch["wet_lengths"]):
        expected = expected_in(room, corpus.audio(row), direct, end)
        np.testing.assert_allclose(batch["wet"][row, :, :length], expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_one_room_serves_input_target_and_views(talks):
    room, speech = wf.shoebox(), wf.Audio(seconds=0.2, views=2)
    fields = {"dry": speech, "room": room, "wet": speech.convolve(room), "early": speech.convolve(room, 50)}
    batch = whole_batch(wf.Examples(talks, fields | {at: room.drawn(f"shoebox.{at}") for at in ("source", "position")}))
    directs = np.rint(np.linalg.norm(batch["source"] - batch["position"], axis=1) / 343 * 8000).astype(int)
    for row, direct in enumerate(directs):
        for key, end in (("wet", None), ("early", direct + 401)):
            expected = expected_in(batch["room"][row], batch["dry"][row, 1], direct, end)
            np.testing.assert_allclose(batch[key][row, 1], expected, rtol=0, atol=1e-5)


def test_bad_rooms_are_refused(talks, tmp_path):
    silent, three = (
        write_wav(tmp_path / "silent.wav", np.zeros(99), 8000),
        write_wav(tmp_path / "3.wav", noise((3, 99))),
    )
    with refused("silent.wav", "no impulse response"):
        whole_batch(wf.Examples(talks, {"wet": wf.Audio().convolve(wf.Audio(silent))}))
    with refused("'wet'", "2 channels and a room of 3"):
        wf.Examples(talks, {"wet": wf.Audio(channels=2).convolve(wf.Audio(three, channels=None))})
    for options in ({"source": (1, 1, 3)}, {"position": (0, 1, 1), "microphones": [(-0.1, 0, 0)]}):
        with refused("outside the room"):
            wf.Examples(talks, {"room": wf.shoebox(**options)})


def decay_seconds(response):
    return pra.experimental.measure_rt60(response, RATE, decay_db=30)


@pytest.mark.parametrize("seed", range(3))
def test_simulated_rooms_agree_with_pyroomacoustics(talks, seed):
    room = wf.shoebox(microphones=[(0, 0, 0), (0.2, 0, 0)], rate=RATE)
    names = ("size", "absorption", "source", "position")
    task = wf.Examples(talks, {"room": room} | {name: room.drawn(f"shoebox.{name}") for name in names})
    batch = wf.Loader(task, batch_size=4, seed=seed).batch(0)
    for row, (size, absorption, source, position) in enumerate(zip(*(batch[name] for name in names), strict=True)):
        theirs = pra.ShoeBox(size, RATE, materials=pra.Material(float(absorption)), max_order=70)
        theirs.add_source(source).add_microphone_array(np.stack([position, position + np.array([0.2, 0, 0])], axis=1))
        theirs.compute_rir()
        lead = pra.constants.get("frac_delay_length") // 2
        for ours, (expected,) in zip(batch["room"][row], theirs.rir, strict=True):
            ours, expected = ours[: batch["room_lengths"][row]], expected[lead:]
            assert np.corrcoef(ours[:1000], expected[:1000])[0, 1] > 0.9
            arrivals = [np.argmax(abs(each) > 0.3 * abs(each).max()) for each in (ours, expected)]
            assert abs(arrivals[0] - arrivals[1]) <= 1
            assert decay_seconds(ours) == pytest.approx(decay_seconds(expected), rel=0.15)


def test_another_source_is_heard_in_the_same_room(talks):
    room = wf.shoebox(microphones=[(0, 0, 0), (0.02, 0, 0)])
    rooms = {"a": room, "b": wf.shoebox(like=room)}
    fields = {
        key + at: each.drawn(f"shoebox.{at}") for key, each in rooms.items() for at in ("size", "position", "source")
    }
    batch = whole_batch(wf.Examples(talks, fields | rooms))
    assert (batch["asize"] == batch["bsize"]).all()
    assert (batch["aposition"] == batch["bposition"]).all()
    assert (batch["asource"] != batch["bsource"]).all()
    assert (batch["bsource"] >= 0.5).all()
    assert (batch["bsource"] <= batch["asize"] - 0.5).all()
    np.testing.assert_allclose(np.square(batch["b"][:, 0]).sum(axis=1), 1, rtol=1e-4)
    hertz, likeness = scipy.signal.coherence(*batch["b"][:, :, 1000:1600].transpose(1, 0, 2), 8000, nperseg=64)
    assert likeness[:, hertz < 500].mean() > 0.9 > 0.5 > likeness[:, hertz > 3500].mean()  # As in a diffuse field.
