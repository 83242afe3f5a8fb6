"""The process's resident memory."""

import re
from pathlib import Path


def resident(field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak_growth(convert, data):
    """The most memory that the call took, as a multiple of its result's size."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmHWM")
    result = convert(data)
    return (resident("VmHWM") - before) / result.nbytes
