import os

import pytest
from hypothesis import settings

from cbcdmon.cli.main import THREAD_LIMITS

for name in THREAD_LIMITS:
    os.environ.setdefault(name, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every program is installed, a skip means that something was not tested."""
    report = yield
    if report.skipped and os.environ.get("CBCDMON_REQUIRE_ALL_TESTS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which is a failure here: {report.longrepr}"
    return report
