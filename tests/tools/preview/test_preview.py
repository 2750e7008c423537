import base64
import io
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import soundfile
from browser import new_tab
from helpers import FIXTURES, level_db, noise, tone, write_corpus, write_pieces, write_tracks, write_wav
from matplotlib.image import imread

import wavefeed as wf

HOSTILE = '</p><script>alert("x")</script><img src=//example.invalid/x> &amp; $5'


class Page(HTMLParser):
    def __init__(self, html=None):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html or Path("preview.html").read_text("utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def files(self, name):
        return [io.BytesIO(base64.b64decode(each["src"].split(",")[1])) for tag, each in self.tags if tag == name]

    def sounds(self):
        return [soundfile.read(file, always_2d=True)[0].T for file in self.files("audio")]


def assert_heard(sound, samples):
    np.testing.assert_allclose(sound, np.atleast_2d(samples), rtol=0, atol=2 / 32768)


def test_a_step_shows_the_batch_that_its_rank_trained_on(command, clips, tmp_path):
    clips.pack("pack")
    effects = ["speed[factor=1.2~0.1]", "noise[snr=30:20]", "time_mask"]
    options = f"{{text: null, seconds: 0.1, audio: true, augment: {effects}}}"
    Path("run.yaml").write_text(f"corpus: pack\nspeech: {options}\nloader: {{batch_size: 8, epochs: 3}}")
    loader = wf.Recipe.load("run.yaml").loader(rank=1, world_size=2)
    steps = [batch for _ in range(2) for batch in loader]
    for step, batch in ((4, 8), (5, 5)):  # The second is a filler.
        assert command("preview", "run.yaml", "--step", step, "--rank", 1, "--world-size", 2)["batch"] == batch
        page, seen = Page(), steps[step]
        assert [text for text in page.texts if text in clips.classes("id")] == seen["ids"]
        assert ("a filler" in page.text) == seen["repeat"].all()
        before, after = page.sounds()[:2]
        assert_heard(after, seen["audio"][0, : seen["audio_lengths"][0]])
        drawn = loader.explain(batch)[0]
        assert_heard(before, clips.audio(int(drawn["id"][1:]), drawn["start"], 2205))
        assert f"factor={drawn['effects'][0]['factor']:.6g}" in page.text


def test_the_recipe_s_ranks_hold_and_skipped_clips_are_named(command):
    write_corpus(Path("in"), [2000] * 6)
    write_wav(Path("in/wavs/c4.wav"), np.full(2000, np.nan), subtype="FLOAT")
    options = "{batch_size: 1, shuffle: false, rank: 1, world_size: 3, on_error: skip, max_skipped: 0.5}"
    Path("run.yaml").write_text(f"corpus: in\nspeech: {{augment: 'one_of[gain[db=3],gain[db=3]]'}}\nloader: {options}")
    result = command("preview", "run.yaml", "--step", 1)
    assert (result["batch"], "c4.wav" in result["skipped"][0]) == (4, True)
    assert {"c5", result["skipped"][0], "gain: db=3"} <= set(Page().texts)


def test_an_example_is_shown_at_three_clocks(command):
    write_wav(Path("audio/a.wav"), tone(4000, 16000, 16000, 0.1), 16000)
    command("preview", "audio", "--augment", "gain[db=0:-20]", "--augment", "pitch[pitch=0.25]")
    page = Page()
    levels = np.array(list(map(level_db, page.sounds())))
    np.testing.assert_allclose(levels - levels[0], [0, 0, 0, -10, -20], atol=0.05)
    assert "clock ½ gain: db=-10" in page.text
    before, after = (imread(file)[..., :3].sum(axis=(1, 2)).argmax() for file in page.files("img")[:2])
    assert 10 < before < 25 < 45 < after < 60  # Rows from the top, of 80: 4 kHz and 1 kHz.


def test_the_clocks_are_shown_only_where_the_schedule_can_be_heard(command):
    write_corpus(Path("in"), [2000] * 30)
    command("preview", "in", "--augment", "gain[db=-6:-20,p=0.15]", "--examples", 2)
    page = Page()
    assert "not applied" in page.text
    assert page.text.count("Over training") == 1
    assert np.diff(list(map(level_db, page.sounds()[-3:]))) == pytest.approx([-7, -7], abs=0.05)


def test_stems_stand_beside_their_mixture(command):
    write_tracks(Path("songs"), [30000], stems=("vocals", "drums"))
    command("preview", "songs", "--augment", "gain[db=-6]", "--examples", 1)
    mixture, quiet_mixture, drums, quiet_drums, vocals, quiet_vocals = Page().sounds()
    assert_heard(mixture, drums + vocals)
    assert_heard(quiet_mixture, quiet_drums + quiet_vocals)
    assert_heard(quiet_drums, drums * 10 ** (-6 / 20))


def test_notes_get_piano_rolls(command):
    write_pieces(Path("midi"), [70])
    command("preview", "midi", "--augment", "transpose[semitones=3]")
    heights = [int(each["y"]) for _, each in Page().tags if each.get("class") == "note"]
    assert set(np.subtract(*np.split(np.array(heights), 2))) == {3}


def test_the_padding_share_and_the_lengths(command):
    write_corpus(Path("in"), [11025, 11025, 44100])
    Path("run.yaml").write_text("corpus: in\nspeech: {features: null}\nloader: {batch_size: 3, device: cuda}")
    command("preview", "run.yaml")
    assert "50.0% of batch 0" in Page().text
    bars = [each["title"] for _, each in Page().tags if "title" in each]
    assert (bars[0], bars[-1]) == ("0.50 to 0.55 s: 2", "1.95 to 2.00 s: 1")


@pytest.mark.parametrize(
    "options",
    ["{features: whisper}", "{features: linear}", "{collate: tacotron2}", "{collate: tacotron2, features: null}"],
)
def test_every_kind_of_speech_batch_is_shown(command, options):
    write_corpus(Path("in"), [3000, 4000], texts=["one", "two or more"])
    Path("run.yaml").write_text(f"corpus: in\nspeech: {options}\nloader: {{batch_size: 2}}")
    command("preview", "run.yaml")
    assert (len(Page().sounds()), len(Page().files("img")), "two or more" in Page().texts) == (2, 2, True)


def test_stored_features_have_pictures_alone(command):
    command("preview", FIXTURES / "features-v1")
    assert (Page().sounds(), len(Page().files("img"))) == ([], 1)


def test_what_is_too_loud_or_too_long_says_so(command):
    write_wav(Path("audio/a.wav"), noise(40 * 8000, level=0.5), 8000)
    command("preview", "audio", "--augment", "gain[db=12]")
    assert "40.0 s; the first 30 are shown; peaks 6.0 dB over full scale" in Page().text
    assert_heard(Page().sounds()[1], 2 * noise(40 * 8000, level=0.5)[: 30 * 8000])


def test_wrong_options_are_refused(command):
    Path("run.yaml").write_text("corpus: in")
    assert "ends in .html" in command("preview", "run.yaml", "-o", "run.yaml", status=1)
    assert "set it there" in command("preview", "run.yaml", "--augment", "gain", status=1)
    assert "Give --step too" in command("preview", "run.yaml", "--rank", 2, status=1)


def test_users_text_stays_text_on_the_page_and_in_a_notebook(command):
    corpus = wf.Corpus.open(write_corpus(Path("in"), [2000] * 12, texts=[HOSTILE] * 12))
    corpus = corpus.with_column("id", [f"<b>{row}" for row in range(12)]).pack("<i>pack")
    command("preview", "<i>pack", "--step", 0)
    for page in (Page(), Page(corpus._repr_html_())):
        assert {HOSTILE, "<b>3"} <= set(page.texts)
        assert not {"script", "i"} & {tag for tag, _ in page.tags}
    assert "Corpus of 12 clips, 1 s; the first 10:" in page.texts


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_demo_s_page_works_in_a_browser(command):
    page = Path(command("demo")["page"])
    assert "path=speech/wavs/" in page.read_text("utf-8")  # From the demo's folder, which is gone by now.
    durations = """Promise.all([...document.querySelectorAll("audio")].map(audio => new Promise(done => {
        audio.oncanplay = () => done(audio.duration); audio.onerror = () => done(0);
        audio.preload = "auto"; audio.load();
    })))"""
    with new_tab() as tab:
        for width in (1280, 360):
            tab.open(page, width)
            assert min(tab.value(durations)) > 1
            assert min(tab.value("[...document.images].map(image => image.naturalWidth)")) > 100
            assert tab.value("[...document.querySelectorAll('h2')].map(each => each.innerText)") == [
                f"{name}.yaml" for name in ("speech", "excerpts", "stems", "notes")
            ]
            assert tab.value("document.documentElement.scrollWidth") <= width
            assert not tab.seen("Log.entryAdded") + tab.seen("Runtime.exceptionThrown")
            urls = {each["request"]["url"] for each in tab.seen("Network.requestWillBeSent")}
            assert {url for url in urls if not url.startswith("data:")} == {page.absolute().as_uri()}
