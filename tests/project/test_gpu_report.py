"""scripts/test-gpu gets the most out of one run on hardware."""

import sys
import types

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
    assert not report.run(plan, 15, tmp_path / "report.md")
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


def test_a_stopped_run_of_pytest_keeps_its_failures_and_says_where_it_hung(tmp_path, monkeypatch):
    (tmp_path / "test_it.py").write_text(
        "import time\ndef test_fails(): assert 6 * 7 == 41\ndef test_hangs(): time.sleep(600)\n"
    )
    for name, value in (report.ENVIRONMENT | {"PYTHONPATH": str(ROOT / "tests")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytest = report.steps(sanitizer=False)[3].command[:-1]
    result = report.run_step(report.Step("tests", [*pytest, tmp_path], 1), 6)
    assert result.verdict == "FAILED: out of time"
    assert "assert (6 * 7) == 41" in result.output and "in test_hangs" in result.output


def test_the_build_takes_no_time_from_the_other_steps(tmp_path, monkeypatch):
    clock, limits = [0], {}

    def run_step(step, limit):
        clock[0] += 1000
        limits[step.name] = limit
        return report.Result(step.name, "passed", 1000, "")

    monkeypatch.setattr(report, "time", types.SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(report, "run_step", run_step)
    assert report.run([step("build", "", None), step("tests", "")], 2, tmp_path / "report.md")
    assert limits == {"build": None, "tests": 2}


def test_steps_that_stand_beside_each_other_run_at_the_same_time(tmp_path):
    meet = "import os, time; open({!r}, 'w')\nwhile not os.path.exists({!r}): time.sleep(0.01)"
    a, b = str(tmp_path / "a"), str(tmp_path / "b")
    plan = [step("a", meet.format(a, b)), step("b", meet.format(b, a))._replace(beside=True)]
    assert report.run(plan, 30, tmp_path / "report.md")


def test_the_plan_runs_the_benchmarks_alone_and_names_real_files():
    plan = report.steps(sanitizer=True)
    assert [step.name for step in plan[:2]] == ["machine", "build"]
    assert all(step.name.startswith("benchmarks") and not step.beside for step in plan[-2:])
    named = [word for step in plan for word in step.command if word.startswith("tests/")]
    assert named and all((ROOT / word).exists() for word in named)
