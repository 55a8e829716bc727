"""Whatever has been done to a dataset, every reader gives the rows of a plain list.

`TFRECORD_LITE_EXAMPLES` sets how many seeds are tried.
"""

import pytest
from hypothesis import settings

from tests.model import readers
from tests.model.history import History

SEEDS = range(settings().max_examples)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history(tmp_path, seed):
    History(seed, tmp_path, readers.READERS).run(most_moves=4)


@pytest.mark.process
@pytest.mark.parametrize("seed", SEEDS[::20])
def test_a_history_that_is_large_enough_for_workers(tmp_path, seed):
    with_workers = [readers.in_order, readers.by_ranks, readers.with_a_random_map]
    History(seed, tmp_path, with_workers, workers=(1, 2, 2), is_large=True).run(most_moves=1)


@pytest.mark.framework
@pytest.mark.filterwarnings("ignore:.*set_vital", "ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", SEEDS[::6])
def test_a_history_that_torch_reads(tmp_path, seed):
    History(seed, tmp_path, [readers.by_torch]).run(most_moves=1)


@pytest.mark.parametrize("seed", SEEDS[::6])
def test_a_history_that_tensorflow_reads(tf, tmp_path, seed):
    History(seed, tmp_path, [readers.by_tensorflow]).run(most_moves=1)
