"""Dates, times and durations as exact counts."""

from __future__ import annotations

import datetime
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt

_SECOND = 10**9
UNITS = {  # in nanoseconds
    "W": 7 * 86400 * _SECOND,
    "D": 86400 * _SECOND,
    "h": 3600 * _SECOND,
    "m": 60 * _SECOND,
    "s": _SECOND,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_FINER_UNITS = {"ps": Fraction(1, 10**3), "fs": Fraction(1, 10**6), "as": Fraction(1, 10**9)}
MOMENTS: tuple[type, ...] = (datetime.date, np.datetime64)
SPANS: tuple[type, ...] = (datetime.timedelta, datetime.time, np.timedelta64)
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.timezone.utc)
_MICROSECOND = datetime.timedelta(microseconds=1)


def in_fixed_steps(times: Any) -> tuple[Any, int | Fraction]:
    """An array or scalar of NumPy's in a unit of fixed length, and that length in nanoseconds."""
    unit, multiple = np.datetime_data(times.dtype)
    if unit in ("Y", "M") and times.dtype.kind == "M":
        times, unit, multiple = times.astype("M8[D]"), "D", 1
    length = UNITS.get(unit) or _FINER_UNITS.get(unit)
    if length is None:
        raise TypeError(f"holds {times.dtype}, whose unit has no fixed length")
    return times, length * multiple


def _microseconds(moment: datetime.datetime) -> int:
    return (moment - (_EPOCH if moment.utcoffset() is None else _EPOCH_IN_UTC)) // _MICROSECOND


def nanoseconds(time: Any) -> int | Fraction:
    """A moment counts from 1970 in UTC, and a time of day from midnight."""
    if hasattr(time, "asm8"):  # pandas' subclasses have nanoseconds
        time = time.asm8
    if isinstance(time, np.generic):
        time, length = in_fixed_steps(time)
        return int(time.view(np.int64)) * length
    if isinstance(time, datetime.timedelta):
        return time // _MICROSECOND * UNITS["us"]
    if isinstance(time, datetime.time):
        time = datetime.datetime.combine(_EPOCH, time, None)
    if isinstance(time, datetime.datetime):
        return _microseconds(time) * UNITS["us"]
    return int(time.toordinal() - _EPOCH.toordinal()) * UNITS["D"]


def as_array(items: list[Any], kinds: set[type]) -> npt.NDArray[Any] | None:
    """The quick way, for the two common columns. NumPy would take microseconds for each item."""
    if kinds == {datetime.date}:
        days = np.fromiter(map(datetime.date.toordinal, items), np.int64) - _EPOCH.toordinal()
        return days.view("M8[D]")
    if kinds == {datetime.datetime}:
        return np.fromiter(map(_microseconds, items), np.int64).view("M8[us]")
    return None
