"""Counts a run's results, and groups its failures by kind."""

import re
from collections import defaultdict

# The refusal of one, or its absence.
CLOSED_LIBRARY = re.compile(r"CU(BLAS|DNN|FFT|SOLVER|SPARSE)\w*_NOT_SUPPORTED|libcutensor|libnccl")


def kind_of(result):
    """The reason without what differs from one test to the next."""
    reason = re.sub(r"kernel \S+, thread .*?', ?|kernel \S+, thread .*?': ", "", result.reason)
    return re.sub(r"\b(0x[0-9a-f]+|\d+)\b", "N", reason)[:110]


def print_kinds(title, results):
    kinds = defaultdict(list)
    for result in results:
        kinds[kind_of(result)].append(result.test.rpartition("/")[2])
    if kinds:
        print(f"{title}:")
    for kind, tests in sorted(kinds.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(tests):6}  {kind}\n        such as {tests[0][:110]}")


def print_report(name, journal, goal):
    """Returns whether the goal is met."""
    left_out = journal.beyond_sample()
    results = [result for test, result in journal.results().items() if test not in left_out]
    passed = [result for result in results if result.outcome == "passed"]
    skipped = [result for result in results if result.outcome == "skipped"]
    others = [result for result in results if result.outcome in ("failed", "running")]
    closed = [result for result in others if CLOSED_LIBRARY.search(result.details)]
    failed = [result for result in others if not CLOSED_LIBRARY.search(result.details)]
    share = len(passed) / max(len(passed) + len(failed), 1)
    print(
        f"== {name}: {len(results)} of {len(journal.plan())} tests, "
        f"in {sum(result.seconds for result in results):.0f} s\n"
        f"{len(passed)} passed and {len(failed)} failed: {share:.1%}, with a goal of {goal:.0%}. "
        f"Besides, the suite skipped {len(skipped)}, and {len(closed)} need a closed library."
    )
    print_kinds("Failed", failed)
    print_kinds("Need a closed library", closed)
    print_kinds("Skipped", skipped)
    print(f"The details are in {journal.folder}")
    return share >= goal
