import pytest

from backanalysis.events import Note, listening
from tests.maps import sites


@pytest.fixture
def site(tmp_path):
    """A folder with dem.tif, and landslides on its steep ground in slides.gpkg."""
    return sites.write_site(tmp_path)


@pytest.fixture
def warnings():
    heard = []
    with listening(lambda event: isinstance(event, Note) and event.warning and heard.append(event.text)):
        yield heard
