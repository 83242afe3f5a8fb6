"""A skipped test is a failed run. Tests that cannot run here are deselected by marker."""

import ctypes
import signal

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
    unfit = "real_gpu" if hasattr(ctypes.CDLL(None), "sim_open_record") else "simulator"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(unfit)])
    items[:] = [item for item in items if not item.get_closest_marker(unfit)]


WORKERS = []


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_newgateway(gateway):
    WORKERS.append(gateway)


@pytest.hookimpl(trylast=True)  # after pytest-xdist has ended its workers
def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return  # the controller gets every worker's results
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    errors = []
    if reporter.stats.get("skipped") or reporter.stats.get("xfailed"):
        errors.append("some tests were skipped")
    # xdist ignores how a worker exits, which is where the simulator and the sanitizers report what
    # happens after the last test. It kills a worker that is merely slow to exit.
    statuses = {worker._io.wait() for worker in WORKERS} - {0, -signal.SIGKILL}
    errors += [f"a worker exited with status {status}" for status in statuses]
    for error in errors:
        reporter.write_line(f"\nerror: {error}", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
