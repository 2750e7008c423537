"""The known layouts."""

from wavefeed.layouts.commonvoice import CommonVoice
from wavefeed.layouts.exported import ExportedFeatures
from wavefeed.layouts.fairseq import Fairseq
from wavefeed.layouts.filelist import Filelist, LJSpeech
from wavefeed.layouts.folder import AudioFolder
from wavefeed.layouts.kaldi import Kaldi
from wavefeed.layouts.labelled import AudioSet, Esc50, Fsd50K, SpeechCommands, UrbanSound8K, VoxCeleb
from wavefeed.layouts.layout import Layout
from wavefeed.layouts.lhotse import Lhotse
from wavefeed.layouts.midi import Maestro, MidiFolder
from wavefeed.layouts.multitracks import MoisesDb, Slakh
from wavefeed.layouts.nemo import NeMo
from wavefeed.layouts.nemo_tars import NeMoTars
from wavefeed.layouts.parquet import Parquet
from wavefeed.layouts.saved_dataset import SavedDataset
from wavefeed.layouts.sdb import SampleDatabase
from wavefeed.layouts.shar import Shar
from wavefeed.layouts.speechbrain import SpeechBrain
from wavefeed.layouts.stem_files import Hdf5, Musdb
from wavefeed.layouts.stems import StemFolders, TrackFolders
from wavefeed.layouts.table import DeepSpeech, Table
from wavefeed.layouts.textgrids import TextGrids
from wavefeed.layouts.transcribed import LibriSpeech, LibriTTS, Sidecars, Vctk
from wavefeed.layouts.transcripts import Transcripts
from wavefeed.layouts.webdataset import WebDataset

# From the most general to the most particular: the last that recognises a path reads it, so users' layouts come first.
LAYOUTS: dict[str, Layout] = {
    layout.name: layout
    for layout in (
        AudioFolder(),
        VoxCeleb(),
        TextGrids(),
        Transcripts(),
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
        DeepSpeech(),
        Table(),
        NeMo(),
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
