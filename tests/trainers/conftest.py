import pytest


@pytest.fixture(scope="session")
def thirteen(clips, tmp_path_factory):
    """Seven batches of two in an epoch, which two ranks do not share evenly."""
    folder = tmp_path_factory.mktemp("thirteen")
    clips.filter([row < 13 for row in range(len(clips))]).pack(folder)
    return folder
