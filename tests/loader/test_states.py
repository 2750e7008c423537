"""A state is refused for what changes the order of examples, and for nothing else."""

import json
from itertools import chain

import numpy as np
import pytest
import stored_states
from helpers import FIXTURES, refused
from stored_states import loader_of

import wavefeed as wf

RELEASED = {
    (file.stem, name): stored
    for file in sorted(FIXTURES.glob("states-*.json"))
    for name, stored in json.loads(file.read_text()).items()
}
SAME_STRETCH = ["noise", "speed[factor=0.8]", "tempo[factor=0.8]"]

# A program, with changes to its task and to its loader.
HARMLESS = [
    ("by size", {"augment": "speed[factor=0.5]"}, {}),
    ("by size", {"features": "kaldi", "text": str.encode}, {}),
    ("by size", {"collate": "packed", "trim_db": 30}, {"clock": 0.5, "epochs": 9}),
    ("by seconds", {"augment": SAME_STRETCH}, {}),
    ("by seconds", {"feature_pad": 0, "token_pad": -1, "columns": ["speaker"], "frames_per_step": 2}, {}),
    ("by seconds", {"features": wf.Features(mels=40), "text": "utf8", "max_seconds": 99}, {}),
    (
        "groups of effects",
        {"augment": ["time_stretch[method=splice]", wf.effects.Call(lambda samples, _: samples, stretch=2)]},
        {},
    ),
    ("by seconds", {"augment": ["deepspeech[volume,speed[factor=0.8..1],tempo[factor=0.8]]"], "feature_pad": 0}, {}),
    ("by seconds", {"augment": "speed[factor=0.64]"}, {}),
    ("by seconds", {"features": "kaldi"}, {}),
    ("weighted", {"features": None, "rate": 16000}, {}),
    ("by tokens", {"features": "kaldi"}, {}),
    ("weighted", {"augment": "noise"}, {}),
    ("by tokens", {"augment": "noise", "feature_pad": -3}, {}),
    ("grouped", {"augment": "speed"}, {}),
    ("windows", {"augment": "speed", "features": "tacotron2"}, {}),
    ("remixed", {"augment": "speed", "targets": ["vocals"]}, {}),
    ("notes", {"augment": "transpose", "tokenizer": lambda notes: [1]}, {}),
]
REORDERING = [
    ("by size", {}, {"seed": 4}),
    ("by size", {}, {"shuffle": False}),
    ("by size", {}, {"batches_per_epoch": 5}),
    ("by size", {"max_seconds": 0.4}, {}),
    ("by size", {"max_tokens": 20}, {}),
    ("by seconds", {"augment": ()}, {}),
    ("by seconds", {"augment": [*SAME_STRETCH, "speed[factor=0.6]"]}, {}),
    ("by seconds", {"collate": "packed"}, {}),
    ("by seconds", {"seconds": 1, "text": None}, {}),
    ("by seconds", {"fixed_size": True, "max_frames": 100, "max_tokens": 50}, {}),
    ("groups of effects", {"augment": "time_stretch"}, {}),
    ("by tokens", {"text": lambda text: [1] * (len(text) // 2)}, {}),
    ("grouped", {}, {"group_size": 1}),
    ("windows", {"hop_seconds": 0.1}, {}),
    ("windows", {"seconds": 0.1}, {}),
    ("remixed", {"mix": "aligned"}, {}),
    ("remixed", {"layers": {"vocals": 2}}, {}),
    ("remixed", {"hop_seconds": 0.2}, {}),
    ("notes", {"step": 3}, {}),
    ("notes", {"drums": False}, {}),
]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return stored_states.programs(stored_states.write_corpora(tmp_path_factory.mktemp("stored")))


def stored_by_all(programs, name):
    """By each release that could run the program, and by this code."""
    released = [stored for (_, program), stored in RELEASED.items() if program == name]
    return [*released, json.loads(json.dumps(stored_states.stored(loader_of(programs[name]))))]


def ids(loader):
    return [batch["ids"] for batch in loader]


@pytest.mark.parametrize(("file", "name"), RELEASED)
def test_a_stored_state_resumes_an_unchanged_program(programs, file, name):
    loader = loader_of(programs[name])
    loader.load_state_dict(RELEASED[file, name]["state"])
    assert ids(loader) == RELEASED[file, name]["rest"]


@pytest.mark.parametrize(("name", "of_task", "of_loader"), HARMLESS)
def test_a_change_that_keeps_the_order_is_logged_in_one_line(programs, caplog, name, of_task, of_loader):
    loader = loader_of(programs[name], of_task, **of_loader)
    for stored in stored_by_all(programs, name):
        caplog.clear()
        loader.load_state_dict(stored["state"])
        (line,) = caplog.messages
        assert line.startswith("Resuming with the same order of examples, but ")
        assert ids(loader) == stored["rest"]


@pytest.mark.parametrize(("name", "of_task", "of_loader"), REORDERING)
def test_a_change_of_the_order_is_refused(programs, name, of_task, of_loader):
    loader = loader_of(programs[name], of_task, **of_loader)
    loader.set_epoch(1)
    rest = ids(loader)[2:]
    for stored in stored_by_all(programs, name):
        assert rest != stored["rest"]
        with refused("another loader", " was ", "and is now", "set_epoch(1)"):
            loader.load_state_dict(stored["state"])


@pytest.mark.parametrize(
    ("name", "options"),
    [("by size", {"batch_size": 4}), ("by seconds", {"batch_seconds": 1.5}), ("notes", {"batch_size": 2})],
)
def test_released_states_resume_with_smaller_or_larger_batches(programs, name, options):
    for stored in stored_by_all(programs, name):
        loader = loader_of(programs[name], **options)
        loader.load_state_dict(stored["state"])
        assert sorted(chain(*ids(loader))) == sorted(chain(*stored["rest"]))


def test_a_stored_state_of_version_2_resumes_after_its_change_of_size(programs):
    stored, loader = json.loads((FIXTURES / "state-v2.json").read_text()), loader_of(programs["by size"], batch_size=4)
    loader.load_state_dict(stored["state"])
    assert ids(loader) == stored["rest"]


def test_the_place_storage_and_rate_of_the_corpus_may_change(clips, pack, tmp_path, caplog):
    def loader(corpus):
        return wf.Loader(wf.Speech(corpus, features=None), batch_size=4)

    state = loader(clips).state_dict()
    loader(pack).load_state_dict(state)
    assert not caplog.text
    loader(clips.pack(tmp_path, rate=16000)).load_state_dict(state)
    assert "corpus was 37 clips" in caplog.text
    others = [loader(clips.filter(np.arange(37) != row)) for row in (0, 1)]
    with refused("another loader", "corpus was 36 clips"):
        others[0].load_state_dict(others[1].state_dict())


def test_a_level_that_replaces_segments_is_refused(programs):
    loader = loader_of(programs["remixed"], {"min_dbfs": -20})
    for stored in stored_by_all(programs, "remixed"):
        with refused("min_dbfs was the default"):
            loader.load_state_dict(stored["state"])


def test_an_unknown_effect_in_a_state_without_a_digest_may_have_changed_lengths(programs):
    loader = loader_of(programs["weighted"])
    state = loader.state_dict()
    del state["order"]
    state["fingerprint"]["augment"] = ["one_of[noise,my_own[amount=2]]"]
    with refused("augment was", "my_own"):
        loader.load_state_dict(state)


def test_a_damaged_state_is_refused_and_moves_nothing(programs):
    loader = loader_of(programs["by size"])
    state = loader.state_dict()
    for damaged, cause in [
        (state | {"cursor": 1}, "cursor 1 do not match its checksum"),
        (state | {"epoch": 2}, "epoch 2 and cursor 0 do not match"),
        (state | {"cursor": 7, "checksum": None}, "beyond the epoch"),
        (state | {"order": "0" * 16}, "the options look the same"),
        (state | {"version": 3}, "Upgrade"),
        ({"step": 3}, "state_dict()"),
    ]:
        with refused(cause):
            loader.load_state_dict(damaged)
    assert loader.state_dict() == state
