import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.synthetic import make_study

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real studies (data/) and real file listings (layouts/)."""
    folder = os.environ.get("PEDECURE_TEST_DATA")
    if not folder:
        pytest.skip("PEDECURE_TEST_DATA does not name a folder of real data")
    return Path(folder).resolve()


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "study")
