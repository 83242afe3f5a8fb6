"""The process's resident memory."""

import re
from pathlib import Path


def resident(field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak_bytes(work):
    """The most memory that the call took."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmHWM")
    work()
    return resident("VmHWM") - before


def peak_growth(convert, data):
    """The same for a conversion, as a multiple of its result's size."""
    results = []
    return peak_bytes(lambda: results.append(convert(data))) / results[0].nbytes
