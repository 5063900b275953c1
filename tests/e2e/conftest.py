"""Fixtures for every end-to-end test. harness/__init__.py shows how to use them."""

import pytest

from harness import Lab


@pytest.fixture
def lab():
    """Starts things for one test and stops them after it. A proxy that ends badly fails the test."""
    with Lab() as made:
        yield made


@pytest.fixture(scope="module")
def module_lab():
    """As `lab`, for things that a file's tests share to save time."""
    with Lab() as made:
        yield made


@pytest.fixture
def proxy(lab):
    """A proxy with default settings in front of three nodes."""
    return lab.proxy(3)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        report.sections += [section for lab in Lab.open_labs for section in lab.proxy_logs()]
