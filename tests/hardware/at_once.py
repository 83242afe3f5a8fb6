"""Prints each failure as it happens, in case the run is stopped before its summary."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def pytest_collectreport(report):
    pytest_runtest_logreport(report)
