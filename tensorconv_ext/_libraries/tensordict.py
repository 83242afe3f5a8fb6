"""TensorDicts and tensorclasses, which are containers with a batch size and a device."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any


def is_collection(value: object) -> bool:
    library = sys.modules.get("tensordict")
    return library is not None and bool(library.is_tensor_collection(value))


def _is_tensorclass(value: object) -> bool:
    return bool(sys.modules["tensordict"].is_tensorclass(value))


def entries(collection: Any) -> dict[str, Any]:
    """What indexing it gives, so text is not in its wrapper."""
    if _is_tensorclass(collection):
        return {key: getattr(collection, key) for key in collection.keys()}  # noqa: SIM118
    return {key: collection[key] for key in collection.keys()}  # noqa: SIM118


def keep_device(original: Any, rebuilt: Any) -> None:
    """Its pytree functions drop the device when the entries have moved."""
    if original.device is not None and rebuilt.device is None:
        rebuilt.auto_device_()


def from_padded(samples: Sequence[Any], fields: dict[str, Any]) -> Any:
    """The samples' batch, around entries that have been padded along their first axis."""
    library, first = sys.modules["tensordict"], samples[0]
    batch_size = [len(samples), *first.batch_size]
    if first.batch_dims:
        batch_size[1] = max(sample.batch_size[0] for sample in samples)
    for key, value in fields.items():
        if is_text(value) and -1 in value.batch_size:  # it has the samples' different lengths
            texts = [
                library.NonTensorData(s.get(key).data, batch_size=batch_size[1:]) for s in samples
            ]
            fields[key] = stack(texts)
    batch = library.TensorDict(fields, batch_size, device=first.device)
    return type(first).from_tensordict(batch) if _is_tensorclass(first) else batch


def is_text(value: object) -> bool:
    """Whether it is the wrapper of an entry that is no tensor."""
    library = sys.modules.get("tensordict")
    return library is not None and bool(library.utils.is_non_tensor(value))


def stack(samples: Sequence[Any]) -> Any:
    """Dense where the samples have the same keys and shapes, and else lazy."""
    return sys.modules["tensordict"].LazyStackedTensorDict.maybe_dense_stack(list(samples))
