import pytest

from tests.support.broker import kafka  # noqa: F401
from tests.support.channel import RADIO, Station, make_station


@pytest.fixture(scope="session")
def marathon(tmp_path_factory) -> Station:
    """One airing that outlasts a test. Sound alone keeps it cheap to make and to watch."""
    return make_station(tmp_path_factory.mktemp("marathon"), [("concert", 300)], RADIO)
