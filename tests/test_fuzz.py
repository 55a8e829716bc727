import random

import pytest

from tests import fuzz


def mutated(data, others, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        place, how = chance.randint(0, len(data)), chance.randrange(5)
        if how == 0:
            data[place : place + 1] = bytes([chance.choice([0, 1, 0x0A, 0x12, 0x1A, 0x80, 0xFF])])
        elif how == 1 and place < len(data):
            data[place] ^= 1 << chance.randrange(8)
        elif how == 2:
            del data[place : place + chance.randint(1, 4)]
        elif how == 3:
            data[place:place] = chance.randbytes(chance.randint(1, 3))
        else:
            data += chance.choice(others)
    return bytes(data)


@pytest.mark.parametrize("name", fuzz.TARGETS)
def test_mutated_and_arbitrary_bytes_give_values_or_our_error(name):
    target, chance = fuzz.TARGETS[name], random.Random(0)
    seeds = fuzz.seeds(target)
    for seed in seeds:
        target(seed)
    for _ in range(300):
        target(mutated(chance.choice(seeds), seeds, chance))
        target(mutated(seeds[0], seeds, chance))
    for size in range(60):
        target(chance.randbytes(size))


def test_every_bit_flip_of_a_record_in_a_batch():
    for bit in range(8 * len(fuzz.NEIGHBOUR)):
        damaged = bytearray(fuzz.NEIGHBOUR)
        damaged[bit // 8] ^= 1 << bit % 8
        fuzz.batch(bytes(damaged))
