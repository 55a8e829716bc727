"""Train a small Keras model on the output of wave_model.py. Usage: train_wave_model.py FOLDER"""

import sys
from pathlib import Path

import keras
import tensorflow as tf

import tfrecord_lite as tfr
from tfrecord_lite.tensorflow import to_dataset


def pipeline(dataset, **options):
    def stack_scalars(inputs, hs):
        bathy, scalars = inputs
        return (bathy, tf.stack(scalars, axis=1)), hs

    x = ("bathy", ("eta", "zeta", "theta"))
    return to_dataset(dataset, 10, x=x, y="hs", map=stack_scalars, **options)


def build_model(shape):
    bathy, attr = keras.Input(shape), keras.Input((3,))
    conditions = keras.layers.Reshape((1, 1, 8))(keras.layers.Dense(8)(attr))
    hidden = keras.layers.Conv2D(8, 3, padding="same")(bathy) + conditions
    hs = keras.layers.Conv2D(1, 3, padding="same")(keras.activations.relu(hidden))
    model = keras.Model((bathy, attr), hs)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return model


if __name__ == "__main__":
    train, val, test = (
        tfr.Dataset(Path(sys.argv[1], "waves", p)) for p in ("train", "val", "test")
    )
    model = build_model(train.schema["bathy"].shape)
    batches = pipeline(train, shuffle="blocks", seed=0)
    model.fit(batches, validation_data=pipeline(val), epochs=20, verbose=2)
    print("test loss:", model.evaluate(pipeline(test), verbose=0))
