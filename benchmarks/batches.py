"""Padding and trees against transformers, NumPy, torch and memcpy."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import torch
import transformers
from harness import Case, compare
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_map

import tensorconv_ext as tc

CASES = [
    Case("pad 256 lists of 20 to 500 ids", "tc.pad(lists)", ["numpy_loop(lists)"], 5),
    Case("the same", "tc.pad(lists)", ["collator(only_ids)"], 20),
    Case("collate them with their masks", "tc.collate(samples, pad=0)", ["collator(samples)"], 20),
    Case("pad 256 tensors", "tc.pad(tensors)", ["pad_sequence(tensors, batch_first=True)"], 2),
    Case("pad an Arrow column of 10,000 such lists", "tc.pad(column)", ["memcpy(column)"], 0.5),
    Case("the same with 1 to 64 ids", "tc.pad(short)", ["memcpy(short)"], 0.5),
    Case("tree of 30 small arrays", "tc.tree.as_tensor(a)", ["tree_map(torch.as_tensor, a)"], 5),
    Case("the tree back", "tc.tree.to_numpy(t)", ["tree_map(torch.Tensor.numpy, t)"], 5),
]


def numpy_loop(lists: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
    shape = len(lists), max(map(len, lists))
    values, mask = np.zeros(shape, np.int64), np.zeros(shape, bool)
    for index, row in enumerate(lists):
        values[index, : len(row)] = row
        mask[index, : len(row)] = True
    return torch.from_numpy(values), torch.from_numpy(mask)


def small_arrays() -> dict[str, Any]:
    def ten() -> list[npt.NDArray[np.float32]]:
        return [np.ones((4, 8), np.float32) for _ in range(10)]

    return {"obs": dict(zip("abcdefghij", ten(), strict=True)), "history": ten(), "aux": (*ten(),)}


def inputs() -> dict[str, Any]:
    random = np.random.default_rng(0)

    def column(rows: int, shortest: int, longest: int) -> Any:
        offsets = np.cumsum([0, *random.integers(shortest, longest + 1, rows)])
        return pa.ListArray.from_arrays(offsets, random.integers(1000, 30000, offsets[-1]))

    columns = {"column": column(10_000, 20, 500), "short": column(10_000, 1, 64)}
    sizes = {id(each): sum(t.nbytes for t in tc.pad(each)) for each in columns.values()}
    buffers = {
        key: (np.ones(size, np.uint8), np.ones(size, np.uint8)) for key, size in sizes.items()
    }
    lists = column(256, 20, 500).to_pylist()
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    return (
        globals()
        | columns
        | {
            "pad_sequence": pad_sequence,
            "tree_map": tree_map,
            # As many bytes as the result and its mask have, into memory that is mapped already.
            "memcpy": lambda each: np.copyto(*buffers[id(each)]),
            "collator": transformers.DataCollatorWithPadding(tokenizer),
            "lists": lists,
            "only_ids": [{"input_ids": row} for row in lists],
            "samples": [{"input_ids": row, "attention_mask": [1] * len(row)} for row in lists],
            "tensors": [torch.tensor(row) for row in lists],
            "a": small_arrays(),
            "t": tc.tree.as_tensor(small_arrays()),
        }
    )


def run() -> None:
    torch.set_num_threads(1)
    compare(CASES, inputs())


if __name__ == "__main__":
    run()
