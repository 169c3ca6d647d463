from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from shapeprior.batch import workers


@pytest.mark.parametrize("seconds", [-1, 60], ids=["slow", "quick"])
def test_grouped_items_come_back_once_each_and_only_the_lethal_one_is_lost(monkeypatch, seconds):
    monkeypatch.setattr(workers, "_GROUP_SECONDS", seconds)

    def square(number):
        if number == 3:
            raise BrokenExecutor
        return number**2

    @contextmanager
    def opener():
        with ThreadPoolExecutor(2) as executor:
            yield workers.Pool(executor, window=4, threads=2)

    results = sorted(workers.completed(square, range(100), opener))
    assert results == [(number, None if number == 3 else number**2) for number in range(100)]
