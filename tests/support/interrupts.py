"""Ctrl-C at each point where Python would run a signal's handler."""

import inspect
import itertools
import sys
from pathlib import Path

import tensorconv_ext

PACKAGE = str(Path(tensorconv_ext.__file__).parent)


def interrupted_everywhere():
    """Gives one function for each point, until one of them has run its work to the end.

    The points are the start of each function that the package runs or calls, and each return from
    a function in C to the package. The function gives the KeyboardInterrupt, whose traceback keeps
    the frames alive as an interactive session does, or None.
    """
    reached = []

    def interrupted(work, *arguments):
        remaining = itertools.count(point, -1)

        def profile(frame, event, argument):
            frames = {"call": [frame, frame.f_back], "c_return": [frame]}.get(event, [])
            ours = any(f.f_code.co_filename.startswith(PACKAGE) for f in frames)
            # Python ignores an error that is raised as it finalizes a generator.
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
            if ours and not is_generator and next(remaining) == 0:
                reached.append(point)
                raise KeyboardInterrupt

        sys.setprofile(profile)
        try:
            work(*arguments)
        except KeyboardInterrupt as error:
            return error
        finally:
            sys.setprofile(None)
        assert point not in reached, "the interrupt was swallowed"
        return None

    for point in itertools.count():
        yield interrupted
        if point not in reached:
            assert point > 5
            return
