"""scripts/test-gpu gets the most out of one run on hardware."""

import sys
import time

from hardware import report
from support.processes import ROOT


def step(name, code, seconds=5):
    return report.Step(name, [sys.executable, "-uc", code], seconds)


def test_every_step_runs_and_is_reported_after_a_failure_a_crash_and_a_hang(tmp_path):
    lines = "tests/a.py::one PASSED [ 50%]\\ntests/a.py::two[a b] FAILED [100%]\\nthe cause"
    plan = [
        step("fails", f"print('{lines}'); exit(1)"),
        step("crashes", "import os; os.abort()"),
        step("hangs", "import time; print('so far'); time.sleep(600)", 1),
        report.Step("absent", None, 0, "no such library"),
        step("figures", "print('93% of memcpy')", 12),
    ]
    start = time.monotonic()
    assert not report.run(plan, 15, tmp_path / "report.md")
    assert time.monotonic() - start < 60
    text = (tmp_path / "report.md").read_text()
    for expected in (
        "| fails | FAILED with status 1 | 1 failed, 1 passed |",
        "FAILED tests/a.py::two[a b]",
        "the cause",
        "| crashes | FAILED with status -6 |",
        "| hangs | FAILED: out of time |",
        "so far",
        "| absent | not run: no such library |",
        "| figures | passed |",
        "93% of memcpy",
    ):
        assert expected in text
    assert report.run(plan[3:], 15, tmp_path / "report.md")


def test_the_plan_fits_eight_minutes_ends_in_the_benchmarks_and_names_real_files():
    plan = report.steps(sanitizer=True)
    assert sum(step.seconds for step in plan) < 7.75 * 60 and plan[-1].name == "benchmarks"
    named = [word for step in plan for word in step.command if word.startswith("tests/")]
    assert named and all((ROOT / word).exists() for word in named)
