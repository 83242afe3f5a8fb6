"""TensorDicts and tensorclasses, which are containers with a batch size and a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensordict import LazyStackedTensorDict, NonTensorData, TensorDict, is_tensorclass
from tensordict.utils import is_non_tensor

from .. import _compat
from .._containers.kinds import EntriesAsDict, Kind, PytreeNode, builtin_kind
from .records import CollateMappings, Library

# The stack is lazy if the samples differ in their keys or shapes.
_stack: Callable[[list[Any]], Any] = LazyStackedTensorDict.maybe_dense_stack


class _KeepingDevice(PytreeNode):
    """The library's pytree functions drop the device when the entries have moved."""

    def rebuild(self, children: list[Any]) -> Any:
        result = super().rebuild(children)
        if self.value.device is not None and result.device is None:
            result.auto_device_()
        return result


class _TensorclassAsDict(EntriesAsDict):
    def children(self) -> list[Any]:
        return [getattr(self.value, key) for key in self.keys]


def _kind(value: object, for_arrays: bool) -> Kind | None:
    if for_arrays:
        return _TensorclassAsDict if is_tensorclass(value) else EntriesAsDict
    return _KeepingDevice if _compat.pytree_node(type(value)) else builtin_kind(value)


def _collate(samples: Sequence[Any], collate_mappings: CollateMappings, pads: bool) -> Any:
    """Without padding the library stacks them, since it knows their batch size and names."""
    first = samples[0]
    if not pads or is_non_tensor(first):
        return _stack(list(samples))
    fields = collate_mappings([dict(sample.items()) for sample in samples])
    batch_size = [len(samples), *first.batch_size]
    if first.batch_dims:
        batch_size[1] = max(sample.batch_size[0] for sample in samples)
    for key, value in fields.items():
        if is_non_tensor(value) and -1 in value.batch_size:  # the samples' lengths differ
            texts = [NonTensorData(s.get(key).data, batch_size=batch_size[1:]) for s in samples]
            fields[key] = _stack(texts)
    batch = TensorDict(fields, batch_size, device=first.device)
    return type(first).from_tensordict(batch) if is_tensorclass(first) else batch


LIBRARY = Library(container_kind=_kind, collate=_collate, is_batch=True)
