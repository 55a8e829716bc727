"""Train a small Keras classifier on a TFDS folder. Usage: train_images_keras.py FOLDER"""

import sys

import keras
import numpy as np

import tfrecord_lite as tfr
from tfrecord_lite.tensorflow import to_dataset


def augment(batch, random):
    mirrored = random.random((len(batch["image"]), 1, 1, 1)) < 0.5
    return batch | {"image": np.where(mirrored, batch["image"][:, :, ::-1], batch["image"])}


def batches(split):
    stored = tfr.Dataset(sys.argv[1], split=split, columns=["image", "label"])
    pixels = stored.decode_images(size=(32, 32), color="rgb")
    pixels = pixels.map(augment, random=True) if split == "train" else pixels
    shuffle = "blocks" if split == "train" else False
    return to_dataset(pixels, 16, x="image", y="label", shuffle=shuffle)


held_out = "validation" if "validation" in tfr.describe(sys.argv[1])["splits"] else "test"
keras.utils.set_random_seed(0)  # It fixes the order and the augmentation too.
classes = tfr.Dataset(sys.argv[1], split="train").class_names["label"]
model = keras.Sequential(
    [
        keras.Input((32, 32, 3)),
        keras.layers.Rescaling(1 / 255),
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(len(classes), activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(batches("train"), epochs=10, shuffle=False, verbose=2)  # The pipeline shuffles.
print(f"{held_out} accuracy: {model.evaluate(batches(held_out), verbose=0)[1]:.2f}")
