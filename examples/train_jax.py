"""Train with JAX on all its devices, and go on after a kill. Usage: train_jax.py FOLDER

Without an accelerator, XLA_FLAGS=--xla_force_host_platform_device_count=4 makes four of the CPU.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tfrecord_lite as tfr

STEPS = 200
folder = Path(sys.argv[1])
if not (folder / "data").exists():
    x = np.random.default_rng(0).normal(size=(1000, 3)).astype(np.float32)
    tfr.write(folder / "data", {"x": x, "y": x @ np.float32([1, -2, 3])})
train, test = tfr.Dataset(folder / "data").split([0.9, 0.1])
by_row = NamedSharding(Mesh(jax.devices(), ("rows",)), PartitionSpec("rows"))


def place(batch):
    return jax.device_put(batch, by_row)


@jax.jit
def errors(weights, batch):
    return (batch["x"] @ weights - batch["y"]) ** 2


@jax.jit
def update(weights, batch):
    return weights - 0.05 * jax.grad(lambda each: errors(each, batch).mean())(weights)


loader = tfr.Loader(train, 32, shuffle="blocks", repeat=True, drop_remainder=True, finish=place)
checkpoint, weights, done = folder / "checkpoint.json", jnp.zeros(3), 0
if checkpoint.exists():
    saved = json.loads(checkpoint.read_text())
    weights, done = jnp.array(saved["weights"]), saved["step"]
    loader.load_state_dict(saved["loader"])

for step, batch in zip(range(done + 1, STEPS + 1), loader, strict=False):
    weights = update(weights, batch).block_until_ready()
    if step % 50 == 0:
        saved = {"step": step, "weights": weights.tolist(), "loader": loader.state_dict()}
        (new := checkpoint.with_suffix(".new")).write_text(json.dumps(saved))
        new.replace(checkpoint)
        print(f"step {step}: {len(batch['x'].addressable_shards)} shards in a batch")

padded = tfr.Loader(test, 32, pad="valid", finish=place)
total = sum(errors(weights, batch).sum(where=batch["valid"]) for batch in padded)
print(f"test loss: {total / len(test):.4f}")
