"""Train a small PyTorch classifier on a TFDS folder. Usage: train_images_torch.py FOLDER"""

import sys

import numpy as np
import torch
from torch import nn

import tfrecord_lite as tfr
from tfrecord_lite.torch import BatchDataset


def augment(batch, random):
    mirrored = random.random((len(batch["image"]), 1, 1, 1)) < 0.5
    return batch | {"image": np.where(mirrored, batch["image"][:, :, ::-1], batch["image"])}


def pixels(split):
    stored = tfr.Dataset(sys.argv[1], split=split, columns=["image", "label"])
    return stored.decode_images(size=(32, 32), color="rgb")


held_out = "validation" if "validation" in tfr.describe(sys.argv[1])["splits"] else "test"
train = BatchDataset(pixels("train").map(augment, random=True), 16, shuffle="blocks")
test = BatchDataset(pixels(held_out), 16)

torch.manual_seed(0)
classes = tfr.Dataset(sys.argv[1], split="train").class_names["label"]
layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
model = nn.Sequential(*layers, nn.Linear(16, len(classes)))
optimizer = torch.optim.Adam(model.parameters(), 0.01)


def scores(batch):
    return model(batch["image"].permute(0, 3, 1, 2) / 255)


for epoch in range(10):
    train.set_epoch(epoch)
    total = 0.0
    for batch in train:
        loss = nn.functional.cross_entropy(scores(batch), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch} loss: {total / len(train):.4f}")

right = torch.cat([scores(batch).argmax(1) == batch["label"] for batch in test])
print(f"{held_out} accuracy: {right.float().mean():.2f}")
