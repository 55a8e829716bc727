"""Train Keras without TensorFlow, on two classes of token lists, one of them rare.

Usage: KERAS_BACKEND=jax train_tokens_keras.py FOLDER (or KERAS_BACKEND=torch)
"""

import sys

import keras
import numpy as np

import tfrecord_lite as tfr

random = np.random.default_rng(0)
labels = (random.random(1200) < 0.1).astype(int)
tokens = [random.integers(1, 20 + 20 * label, random.integers(8, 60)) for label in labels]
train, test = tfr.write(sys.argv[1], {"ids": tokens, "label": labels}).split([0.8, 0.2])


def as_tuple(batch):
    length = -(-batch["ids"].lengths.max() // 32) * 32  # Few shapes, so few compilations.
    return batch["ids"].padded(length=length), batch["label"], batch["valid"].astype("f4")


keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((None,), dtype="int32"),
        keras.layers.Embedding(40, 8),
        keras.layers.GlobalMaxPooling1D(),
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy", weighted_metrics=["accuracy"])

options = {"repeat": True, "pad": "valid", "bucket_by": "ids", "finish": as_tuple}
classes = [train.filter(lambda batch, n=n: batch["label"] == n) for n in (0, 1)]
with tfr.Loader(classes, 32, mix=[1, 1], shuffle="blocks", seed=0, **options) as loader:
    model.fit(iter(loader), steps_per_epoch=len(loader), epochs=3, shuffle=False, verbose=2)
with tfr.Loader(test, 32, **options) as loader:
    print(f"test accuracy: {model.evaluate(iter(loader), steps=len(loader), verbose=0)[1]:.2f}")
print(f"{model.optimizer.iterations.numpy()} steps on {keras.backend.backend()}")
