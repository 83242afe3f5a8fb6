"""The scalars of pandas that a column of objects may hold, in the table of any library."""

import operator

from ..records import Library

NULL = Library(is_null=True)
TIME = Library(numpy_time=operator.attrgetter("asm8"))
