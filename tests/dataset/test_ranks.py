import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, ids


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_divide_the_order_of_one_process(tmp_path, compression, shuffle):
    tfr.limits.window_bytes = 2000
    whole = tfr.write(tmp_path, {"id": np.arange(200)}, shard_records=30, compression=compression)
    for dataset in (whole, whole[::-3]):
        firsts = set()
        for epoch in range(3):
            options = {"shuffle": shuffle, "seed": 4, "epoch": epoch}
            ranks = [ids(dataset.batches(8, rank=n, world_size=3, **options)) for n in range(3)]
            assert [number for each in ranks for number in each] == ids(
                dataset.batches(8, **options)
            )
            for start in (1, 50):
                rest = dataset.batches(8, rank=1, world_size=3, start=start, **options)
                assert ids(rest) == ranks[1][8 * start :]
            firsts.add(frozenset(ranks[0]))
        assert len(firsts) == (3 if shuffle else 1)


@pytest.mark.parametrize("count", [0, 2, 59, 60, 61, 62, 92])
@pytest.mark.parametrize("drop_remainder", [False, True])
def test_equal_batches(tmp_path, count, drop_remainder):
    dataset = tfr.write(tmp_path, {"id": np.arange(count)})
    options = {"shuffle": True, "seed": 0, "world_size": 3, "drop_remainder": drop_remainder}
    ranks = [list(dataset.batches(10, rank=n, equal_batches=True, **options)) for n in range(3)]
    seen = [number for batches in ranks for number in ids(batches)]
    assert (len(set(map(len, ranks))), len(set(seen))) == (1, len(seen))
    assert count - len(seen) < (30 if drop_remainder else 3)


def test_ranks_must_be_able_to_agree(tmp_path):
    dataset = tfr.write(tmp_path, {"id": np.arange(4)})
    with pytest.raises(ValueError, match="seed="):
        dataset.batches(2, shuffle=True, world_size=2)
    with pytest.raises(ValueError, match="rank must be less than world_size"):
        dataset.batches(2, rank=1)


@pytest.mark.parametrize("length", [None, 0, 2, 5])
def test_padding_and_its_mask(length):
    rows = [[1, 2, 3], [], [4]]
    ragged, width = tfr.Ragged([1, 2, 3, 4], [0, 3, 3, 4]), 3 if length is None else length
    assert ragged.padded(-1, length=length).tolist() == [(row + [-1] * 5)[:width] for row in rows]
    nested = tfr.Ragged(ragged, [0, 1, 3])
    for each in (ragged, ragged[1:], ragged[:0], nested):
        np.testing.assert_array_equal(
            each.mask(length), each.padded(length=length) > 0, strict=True
        )
    assert nested.padded(length=length).shape[1] == (2 if length is None else length)


def test_a_fill_is_never_changed():
    with pytest.raises(ValueError, match="uint8 cannot hold the fill 0.5"):
        tfr.Ragged(np.ones(1, np.uint8), [0, 1]).padded(0.5)
    assert tfr.Ragged(np.array(["a"]), [0, 1]).padded("<pad>", length=2).tolist() == [
        ["a", "<pad>"]
    ]
