"""Tokens say what the transcripts say, or the task is refused."""

import functools

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
import transformers
from helpers import refused, whole_batch, write_corpus

import wavefeed as wf

ENGLISH = "She sold the house in 1999."
FOREIGN = {
    "German": "Der Bär aß 3 Äpfel",
    "German in capitals": "DIE TÜR IST OFFEN",
    "German without accents": "Ich habe 3 Katzen",
    "Indonesian": "Saya punya 2 kucing",
    "Russian": "Привет",
    "Chinese": "今天",
    "Greek": "Καλημέρα κόσμε",
    "Arabic": "مرحبا بالعالم",
    "Hindi": "नमस्ते दुनिया",
    "French": "Le garçon a mangé",
    "French with combining accents": "Le garc\u0327on a mange\u0301",
    "Polish": "To jest żółty dom",
    "Vietnamese": "Tôi là sinh viên",
    "IPA": "\xf0\u0259 \u0283\u02c8\u026ap",
    "ARPAbet": "HH AH0 L OW1",
    "Pinyin": "ni3 hao3",
}


@pytest.fixture(scope="module")
def saying(tmp_path_factory):
    """A corpus with a row for each text."""
    file = str(write_corpus(tmp_path_factory.mktemp("saying"), [900]) / "wavs/c0.wav")

    def corpus_of(*texts):
        return wf.Corpus.open(
            pa.table({"id": [f"r{row}" for row in range(len(texts))], "path": [file] * len(texts), "text": texts})
        )

    return corpus_of


@pytest.fixture(scope="module")
def processor():
    return transformers.Wav2Vec2Processor.from_pretrained("facebook/wav2vec2-base-960h")


@pytest.mark.parametrize("text", FOREIGN.values(), ids=FOREIGN)
def test_another_language_is_refused_and_kept_by_utf8(saying, text):
    for corpus in (saying(text), saying(*[ENGLISH] * 30, text)):
        with refused(f"clip r{len(corpus) - 1}", "c0.wav", 'text="utf8"'):
            wf.Speech(corpus)
    (tokens,) = whole_batch(wf.Speech(saying(text), text="utf8"))["tokens"]
    assert bytes((tokens - 1).tolist()) == text.encode()
    assert wf.Text("utf8").decode([*tokens, 0]) == text


@pytest.mark.parametrize(
    "text",
    [
        "A café.",
        "Her naïve fiancé lost a résumé",
        "Zoë and José met Dvořák in São Paulo",
        "“Well”—she said… it’s £5",
        "Set an alarm for 7",
        "He read Das Kapital in 1867 with her and me",
        "The gap is 2 μm",
        "a {K AE1 T}",
    ],
)
def test_english_with_accents_and_typography_is_taken(saying, text):
    assert whole_batch(wf.Speech(saying(text)))["tokens"].tolist() == [wf.Text().encode(text)]


def test_one_foreign_row_is_found_among_thousands(saying):
    texts = [ENGLISH, "It’s a café", "Beyoncé sang", *[ENGLISH] * 7] * 300
    assert len(wf.Speech(saying(*texts))) == 3000
    with refused("clip r1234 ", "privet"):
        wf.Speech(saying(*texts[:1234], "Привет", *texts[1234:]))


def test_a_loss_that_is_asked_for_is_taken(saying):
    for options in ({"text": "transliteration_cleaners"}, {"lossy_text": True}):
        assert wf.Text().decode(whole_batch(wf.Speech(saying("Привет"), **options))["tokens"][0]) == "privet"


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("room 101", "basic_cleaners"),
        ("room 101", "transliteration_cleaners"),
        ("50% more", "english_cleaners"),
        ("Abba", wf.Text(None, alphabet="ab")),
        ("bär", wf.Text("basic_cleaners", alphabet="abr")),
        ("ba\u0308r", wf.Text("basic_cleaners", alphabet="abrä")),
        ("T AH1", wf.Text(None, alphabet=["T", "AH0"], separator=" ")),
    ],
)
def test_an_alphabet_that_drops_what_is_spoken_is_refused(saying, written, text):
    with refused("clip r0", "alphabet lacks", "lossy_text=True"):
        wf.Speech(saying(written), text=text)


@pytest.mark.parametrize("written", ["so <unk> we left", "[noise] hello"])
def test_tags_do_not_become_words(saying, written):
    with refused("clip r0", "tag in brackets"):
        wf.Speech(saying(written))
    assert len(wf.Speech(saying(written), text=wf.Text(None, alphabet=sorted(set(written))))) == 1


@pytest.mark.parametrize("written", ["3/4 full", "½ cup", "€3", "5°C", "at 3:45", "1,5 l", "it is -5", "I ❤ you"])
def test_signs_and_numbers_that_would_be_misread_are_refused_unless_rare(saying, written):
    with refused("clip r0", "misread"):
        wf.Speech(saying(written))
    assert len(wf.Speech(saying(written, *["It cost £1,500 in 1990-91, or $2.50--3 each."] * 150))) == 151


def test_an_alphabet_may_drop_punctuation(saying):
    task = wf.Speech(saying('"Ab, ba!"'), text=wf.Text("basic_cleaners", alphabet="ab "))
    assert whole_batch(task)["tokens"].tolist() == [[1, 2, 3, 2, 1]]


def test_utf8_may_follow_cleaners():
    text = wf.Text(["basic_cleaners", "utf8"])
    assert (text.decode(text.encode("ΑΒ  {c}")), len(text)) == ("αβ {c}", 257)
    with refused("utf8", "last"):
        wf.Text(["utf8", "basic_cleaners"])
    with refused("Did you mean 'utf8'"):
        wf.Text("utf-8")


def test_a_tokenizer_that_gives_unk_is_refused_however_it_is_given(saying, processor):
    tokenizer, lower = processor.tokenizer, saying("the cat sat")
    wrapped = [lambda text: tokenizer(text).input_ids, lambda text: processor(text=text), functools.partial(tokenizer)]
    for text in (processor, tokenizer, tokenizer.encode, *wrapped):
        with refused("<unk>", "81.8%", "clip r0", "upper()"):
            wf.Speech(lower, text=text)
    batch = whole_batch(wf.Speech(lower, text=lambda text: tokenizer(text.upper())))
    assert tokenizer.decode(batch["tokens"][0]) == "THE CAT SAT"
    assert np.sum(whole_batch(wf.Speech(lower, text=tokenizer, lossy_text=True))["tokens"] == 3) == 9


def test_a_tokenizer_is_found_in_attributes_and_defaults(saying, processor):
    class Labeller:
        def __init__(self):
            self.processor = processor

        def __call__(self, text):
            return self.processor.tokenizer(text)

    labeller = Labeller()
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "yes": 1}, unk_token="[UNK]"))
    wrapped = [lambda text: labeller.processor(text=text), lambda text, own=words: own.encode(text).ids]
    for text in (labeller, labeller.__call__, *wrapped):
        with refused("<unk>"):
            wf.Speech(saying("no"), text=text)


def test_a_rare_unk_is_taken_but_not_a_row_of_them(saying, processor):
    usual = ["THE CAT SAT ON THE MAT"] * 999
    assert len(wf.Speech(saying(*usual, "A CAFÉ ON THE CORNER"), text=processor)) == 1000
    with refused("<unk>", "clip r999"):
        wf.Speech(saying(*usual, "ПРИВЕТ"), text=processor)
    with refused("<unk>"):
        wf.Speech(saying("YES, THE CAT SAT."), text=processor)
