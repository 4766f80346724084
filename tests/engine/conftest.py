import pytest

from cbcdmon.library.store import Library
from tests.support.scenes import Bench


@pytest.fixture
def bench(tmp_path):
    with Library.open(tmp_path / "library", create=True) as library:
        yield Bench(library, tmp_path)
