"""The known layouts."""

from wavefeed.corpus.formats.commonvoice import CommonVoice
from wavefeed.corpus.formats.conversations import Conversations
from wavefeed.corpus.formats.exported import ExportedFeatures
from wavefeed.corpus.formats.fairseq import Fairseq
from wavefeed.corpus.formats.filelist import Filelist, LJSpeech
from wavefeed.corpus.formats.folder import AudioFolder
from wavefeed.corpus.formats.kaldi import Kaldi
from wavefeed.corpus.formats.labelled import AudioSet, Esc50, Fsd50K, SpeechCommands, UrbanSound8K, VoxCeleb
from wavefeed.corpus.formats.lhotse import Lhotse
from wavefeed.corpus.formats.midi import Maestro, MidiFolder
from wavefeed.corpus.formats.multitracks import MoisesDb, Slakh
from wavefeed.corpus.formats.nemo import NeMo
from wavefeed.corpus.formats.nemo_tars import NeMoTars
from wavefeed.corpus.formats.parquet import Parquet
from wavefeed.corpus.formats.saved_dataset import SavedDataset
from wavefeed.corpus.formats.sdb import SampleDatabase
from wavefeed.corpus.formats.shar import Shar
from wavefeed.corpus.formats.speechbrain import SpeechBrain
from wavefeed.corpus.formats.stem_files import Hdf5, Musdb
from wavefeed.corpus.formats.stems import StemFolders, TrackFolders
from wavefeed.corpus.formats.table import DeepSpeechTable, Table
from wavefeed.corpus.formats.textgrids import TextGrids
from wavefeed.corpus.formats.transcribed import LibriSpeech, LibriTTS, Sidecars, Vctk
from wavefeed.corpus.formats.transcripts import TranscriptLists
from wavefeed.corpus.formats.webdataset import WebDataset
from wavefeed.corpus.formats.without_audio import WithoutAudio
from wavefeed.corpus.parsing.layout import Layout

# From the most general to the most particular: the last that recognises a path reads it, so users' layouts come first.
LAYOUTS: dict[str, Layout] = {
    layout.name: layout
    for layout in (
        AudioFolder(),
        WithoutAudio(),
        VoxCeleb(),
        TextGrids(),
        TranscriptLists(),
        Sidecars(),
        LibriTTS(),
        Vctk(),
        LibriSpeech(),
        WebDataset(),
        StemFolders(),
        TrackFolders(),
        Slakh(),
        MoisesDb(),
        Musdb(),
        Hdf5(),
        MidiFolder(),
        Parquet(),
        SampleDatabase(),
        Filelist(),
        LJSpeech(),
        DeepSpeechTable(),
        Table(),
        NeMo(),
        Conversations(),
        SpeechBrain(),
        Fairseq(),
        Esc50(),
        UrbanSound8K(),
        Fsd50K(),
        AudioSet(),
        SpeechCommands(),
        Maestro(),
        Kaldi(),
        Lhotse(),
        NeMoTars(),
        Shar(),
        CommonVoice(),
        SavedDataset(),
        ExportedFeatures(),
    )
}
