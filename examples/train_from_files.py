"""Trains a small model from PNG files and an HDF5 file, with no other conversion code."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import PIL.Image
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import tensorconv_ext as tc

COUNT = 128


def write_data(folder: Path) -> None:
    """Synthetic data: the label says which half of a noisy image is brighter."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, COUNT)
    for index, label in enumerate(labels):
        pixels = random.integers(0, 150, (16, 16, 3), np.uint8)
        pixels[8 * label : 8 * label + 8] += 100
        PIL.Image.fromarray(pixels).save(folder / f"{index}.png")
    with h5py.File(folder / "table.h5", "w") as file:
        file["label"] = labels
        file["exposure"] = random.random((COUNT, 2)).astype(">f4")


class Photos(Dataset[dict[str, Any]]):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with h5py.File(folder / "table.h5") as file:
            self.labels, self.exposures = (
                tc.as_tensor(file["label"]),
                tc.as_tensor(file["exposure"]),
            )

    def __len__(self) -> int:
        return COUNT

    def __getitem__(self, index: int) -> dict[str, Any]:
        with PIL.Image.open(self.folder / f"{index}.png") as image:
            pixels = tc.image_to_tensor(image)
        return {"image": pixels, "exposure": self.exposures[index], "label": self.labels[index]}


def train(folder: Path) -> float:
    torch.manual_seed(0)
    model = nn.Linear(3 * 16 * 16 + 2, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    loader = DataLoader(Photos(folder), 16, shuffle=True, num_workers=2, collate_fn=tc.collate)
    for epoch in range(4):
        right = 0
        for batch in loader:
            scores = model(torch.cat([batch["image"].flatten(1), batch["exposure"]], 1))
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, batch["label"]).backward()
            optimizer.step()
            right += int((scores.argmax(1) == batch["label"]).sum())
        print(f"epoch {epoch}: {right / COUNT:.0%} right")
    return right / COUNT


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_data(Path(name))
        assert train(Path(name)) > 0.95
