"""Hugging Face's BatchEncoding, which has the tokenizer's record of each text beside its fields."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any


def is_encoding(value: object) -> bool:
    library = sys.modules.get("transformers.tokenization_utils_base")
    return library is not None and isinstance(value, library.BatchEncoding)


def from_fields(samples: Sequence[Any], fields: dict[str, Any]) -> Any:
    """The samples' batch. It has no records unless each sample has exactly one."""
    records: list[Any] = [getattr(sample, "encodings", None) or () for sample in samples]
    whole = all(len(each) == 1 for each in records)
    model = next(filter(is_encoding, samples))
    return type(model)(fields, encoding=[each[0] for each in records] if whole else None)
