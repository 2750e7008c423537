"""Each corpus of docs/cookbook/corpora.md, on a made-up tree."""

import json
import re
from pathlib import Path

import pytest
import soundfile
from helpers import noise, write_texts

PAGE = (Path(__file__).parents[2] / "docs/cookbook/corpora.md").read_text("utf-8")
IMPORTS = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
CODE = dict(re.findall(r"### ([^\n]*)\n\n```python\n(.*?)```", PAGE, re.DOTALL))

SEGMENTS = [
    {
        "sid": f"P1_S{n}",
        "speaker": "N/A",
        "begin_time": n / 2,
        "end_time": n / 2 + 0.5,
        "text_tn": "HI",
        "subsets": [own],
    }
    for n, own in enumerate(["{DEV}", "{XL}"])
]
POPULI = "id\traw_text\tnormalized_text\tspeaker_id\tsplit\tgender\n{}\tHi.\thi\t96\t{}\tmale"
JAMS = {"annotations": [{"namespace": "note_midi", "data": [{"time": 0.1, "duration": 0.4, "value": 52.1}]}]}
FLUENT = ",path,speakerId,transcription\n0,wavs/speakers/2B/0a.wav,2B,Stop"
TAU = "filename\tscene_label\n"
# Its audio files, its other files, and values of its one row. For events, that is their first end.
TREES = {
    "GigaSpeech": (
        ["GigaSpeech/audio/podcast/P0001/P1.opus"],
        {
            "GigaSpeech/GigaSpeech.json": json.dumps(
                {"audios": [{"path": "audio/podcast/P0001/P1.opus", "segments": SEGMENTS}]}
            )
        },
        {"id": "P1_S1", "text": "HI", "frames": 8000},
    ),
    "VoxPopuli": (
        [f"voxpopuli/transcribed_data/en/2009/20090112-{n}-en_15:00:01_1.ogg" for n in (1, 2)],
        {
            f"voxpopuli/transcribed_data/en/asr_{split}.tsv": POPULI.format(f"20090112-{n}-en_15:00:01_1", split)
            for n, split in ((1, "train"), (2, "test"))
        },
        {"text": "hi", "speaker": "96", "year": 2009},
    ),
    "TED-LIUM 3": (
        [f"TEDLIUM_release-3/legacy/{split}/sph/{split}Talk_2009.sph" for split in ("train", "test")],
        {"TEDLIUM_release-3/legacy/train/stm/trainTalk_2009.stm": "trainTalk_2009 1 Al 0.1 0.5 <o,f0,male> hi there"},
        {"speech": 0.5},
    ),
    "FLEURS": (
        ["fleurs/en_us/audio/train/1006.wav"],
        {"fleurs/en_us/train.tsv": '7\t1006.wav\t"Hi, you.\thi you\th i | y o u |\t16000\tMALE'},
        {"text": "hi you", "gender": "MALE"},
    ),
    "TIMIT": (
        ["TIMIT/TRAIN/DR1/FCJF0/SA1.WAV", "TIMIT/TEST/DR1/FAKS0/SA1.WAV"],
        {
            "TIMIT/TRAIN/DR1/FCJF0/SA1.TXT": "0 16000 She had.",
            "TIMIT/TEST/DR1/FAKS0/SA1.TXT": "0 16000 She had.",
            "TIMIT/TRAIN/DR1/FCJF0/SA1.PHN": "0 8000 h#\n8000 16000 sh",
        },
        {"text": "She had.", "speaker": "FCJF0", "phones": 0.5},
    ),
    "AISHELL-3": (
        ["data_aishell3/train/wav/SSB0005/SSB00050001.wav"],
        {"data_aishell3/train/content.txt": "SSB00050001.wav\t广 guang3 州 zhou1"},
        {"text": "广州", "speaker": "SSB0005"},
    ),
    "M-AILABS": (
        ["en_US/by_book/female/mary_ann/emma/wavs/emma_01_f1.wav"],
        {"en_US/by_book/female/mary_ann/emma/metadata.csv": "emma_01_f1|Part 1.|Part one."},
        {"text": "Part one.", "speaker": "mary_ann"},
    ),
    "Emilia, unpacked": (
        ["Emilia/EN/B0/EN_B0_S0_W0.mp3"],
        {"Emilia/EN/B0/EN_B0_S0_W0.json": '{"wav": "x.mp3", "text": "Hi.", "speaker": "S0", "dnsmos": 3.2}'},
        {"text": "Hi.", "speaker": "S0"},
    ),
    "Fluent Speech Commands": (
        ["fluent_speech_commands_dataset/wavs/speakers/2B/0a.wav"],
        {"fluent_speech_commands_dataset/data/train_data.csv": FLUENT},
        {"text": "Stop", "speaker": "2B"},
    ),
    "VoxConverse": (
        ["voxconverse/audio/abjxc.wav"],
        {"voxconverse/dev/abjxc.rttm": "SPEAKER abjxc 1 0.1 0.4 <NA> <NA> spk00 <NA> <NA>"},
        {"speakers": 0.5},
    ),
    "ASVspoof 2019": (
        ["LA/ASVspoof2019_LA_train/flac/LA_T_1.flac"],
        {"LA/ASVspoof2019_LA_cm_protocols/ASVspoof2019.LA.cm.train.trn.txt": "LA_0079 LA_T_1 - A01 spoof"},
        {"speaker": "LA_0079", "label": "spoof"},
    ),
    "RAVDESS": (["RAVDESS/Actor_12/03-01-06-01-02-01-12.wav"], {}, {"speaker": "12", "emotion": "06"}),
    "CREMA-D": (
        ["CREMA-D/AudioWAV/1001_DFA_ANG_XX.wav"],
        {"CREMA-D/VideoDemographics.csv": '"ActorID","Age","Sex"\n1001,51,"Male"'},
        {"emotion": "ANG", "age": 51},
    ),
    "Free Spoken Digits": (["free-spoken-digit-dataset/recordings/7_theo_32.wav"], {}, {"label": 7, "speaker": "theo"}),
    "Clotho": (
        ["clotho/development/ Rain,  far.wav"],
        {"clotho/clotho_captions_development.csv": 'file_name,caption_1,caption_2\n" Rain,  far.wav",It rains.,Drops.'},
        {"caption_2": "Drops."},
    ),
    "TAU Urban Acoustic Scenes": (
        ["TAU/audio/bus-0-a.wav", "TAU/audio/park-1-a.wav"],
        {
            "TAU/meta.csv": f"{TAU}audio/bus-0-a.wav\tbus\naudio/park-1-a.wav\tpark",
            "TAU/evaluation_setup/fold1_train.csv": f"{TAU}audio/bus-0-a.wav\tbus",
            "TAU/evaluation_setup/fold1_evaluate.csv": f"{TAU}audio/park-1-a.wav\tpark",
        },
        {"scene_label": "bus"},
    ),
    "MUSAN": (["musan/noise/free-sound/n-0.wav", "musan/music/fma/m-0.wav"], {}, {"collection": "free-sound"}),
    "GuitarSet": (
        ["GuitarSet/audio_mono-mic/00_BN1-129-Eb_comp_mic.wav"],
        {"GuitarSet/annotation/00_BN1-129-Eb_comp.jams": json.dumps(JAMS)},
        {"notes": 0.5},
    ),
    "MusicNet": (
        ["musicnet/train_data/1727.wav"],
        {"musicnet/train_labels/1727.csv": "start_time,end_time,instrument,note,start_beat\n4410,22050,1,53,0"},
        {"notes": 0.5},
    ),
    "NSynth": (
        ["nsynth-train/audio/bass_acoustic_000-024-025.wav"],
        {"nsynth-train/examples.json": '{"bass_acoustic_000-024-025": {"pitch": 24, "qualities_str": ["dark"]}}'},
        {"pitch": 24, "qualities_str": ["dark"]},
    ),
    "MagnaTagATune": (
        ["magnatagatune/f/a-01.mp3"],
        {"magnatagatune/annotations_final.csv": '"clip_id"\t"no voice"\t"mp3_path"\n"2"\t"1"\t"f/a-01.mp3"'},
        {"no_voice": 1},
    ),
    "GTZAN": (["gtzan/genres/blues/blues.00000.wav"], {}, {"genre": "blues"}),
    "Ballroom": (
        ["BallroomData/Waltz/Media-1.wav"],
        {"BallroomAnnotations/Media-1.beats": "0.5 1\n0.9 2"},
        {"dance": "Waltz", "beats": 0.5},
    ),
}
FORMATS = {".opus": {"format": "OGG", "subtype": "OPUS"}, ".sph": {"format": "NIST"}}


@pytest.mark.parametrize("name", CODE)
def test_a_corpus_opens_in_four_lines(name, tmp_path, monkeypatch):
    audio, texts, expected = TREES[name]
    monkeypatch.chdir(tmp_path)
    write_texts(tmp_path, texts)
    for file in map(Path, audio):
        file.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(file, noise(16000), 16000, **FORMATS.get(file.suffix, {}))
    exec(IMPORTS + CODE[name], names := {})
    corpus = names["corpus"]
    (row,) = corpus.table.to_pylist()
    for key, value in expected.items():
        found = corpus.events(0, key)["end"][0] if isinstance(value, float) else row[key]
        assert found == (pytest.approx(value) if isinstance(value, float) else value)
    assert len(CODE[name].splitlines()) <= 4
