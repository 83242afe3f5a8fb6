"""A skipped test is a failed run. Tests that cannot run here are deselected by marker."""

import ctypes

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["support.registering"]


def pytest_collection_modifyitems(config, items):
    unfit = "real_gpu" if hasattr(ctypes.CDLL(None), "sim_take_journal") else "simulator"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(unfit)])
    items[:] = [item for item in items if not item.get_closest_marker(unfit)]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter.stats.get("skipped") or reporter.stats.get("xfailed"):
        reporter.write_line("\nerror: some tests were skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
