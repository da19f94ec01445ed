"""Fits may run side by side, and in a forked child."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from samples import fitted, table
from threadpoolctl import threadpool_info

MANY = table(1000)


def coefficients(threads):
    return fitted("binomial", data=MANY, threads=threads).coef


def test_concurrent_fits_agree_to_the_bit_and_give_blas_its_threads_back(large_paths):
    alone = coefficients(1)
    before = threadpool_info()

    with ThreadPoolExecutor(4) as pool:
        for together in pool.map(coefficients, [1, 2, 3] * 4):
            assert_array_equal(together, alone)
    assert threadpool_info() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_a_forked_child_can_fit_after_its_parent(large_paths):
    parent = coefficients(2)

    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(coefficients, [2]).get(60), parent)
