"""Collections of named arrays that cannot hold tensors, such as a zarr group or a TVM map."""

from __future__ import annotations

from .._containers.kinds import EntriesAsDict, Kind
from .records import Library


def _kind(store: object, for_arrays: bool) -> Kind | None:
    """A store holds no tensor, so a walk that replaces tensors has no reason to open it."""
    return None if for_arrays else EntriesAsDict


LIBRARY = Library(container_kind=_kind)
