"""Fits stay right, and do not hang, among threads, forks, workers and interruptions."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from samples import fitted, table
from threadpoolctl import threadpool_info, threadpool_limits

import raphson as rp
from raphson.runtime import available_threads, budgets, in_order, serial_blas

MANY = table(1000)
GUARD = 150  # seconds after which a process is taken to hang
posix = pytest.mark.skipif(os.name != "posix", reason="needs forks and signals")
forks = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")


def coefficients(threads):
    return fitted("binomial", data=MANY, threads=threads).coef


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def scene(name, **environment):
    """What it wrote to standard error. It must write nothing to standard output."""
    command = [sys.executable, Path(__file__).with_name("scenes.py"), name]
    environment = os.environ | {key: str(value) for key, value in environment.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=GUARD)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done.stderr


def in_a_child(work, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work, arguments).get(GUARD)


def test_concurrent_fits_agree_to_the_bit_and_give_blas_its_threads_back(large_paths):
    alone = coefficients(1)
    before = threadpool_info()

    with ThreadPoolExecutor(4) as pool:
        for together in pool.map(coefficients, [1, 2, 3] * 4):
            assert_array_equal(together, alone)
    assert threadpool_info() == before


def test_blas_gets_its_threads_back_when_the_first_fit_is_not_the_last_to_end():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        before = blas_threads()
        first.submit(serial_blas.__enter__).result()
        second.submit(serial_blas.__enter__).result()
        first.submit(serial_blas.__exit__).result()
        assert blas_threads() == {1}
        second.submit(serial_blas.__exit__).result()
        assert blas_threads() == before


def test_each_threads_warning_tells_of_its_own_fit():
    def fit_with_gaps(gaps):
        fitted("binomial", data=MANY.assign(x=MANY.x.mask(MANY.index < gaps)))

    def note(message, category, filename, *_):
        heard.append((threading.current_thread().name, str(message), filename))

    heard, gaps = [], range(11, 17)
    threads = [threading.Thread(target=fit_with_gaps, args=[n], name=str(n)) for n in gaps]
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = note
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)

    assert sorted(int(name) for name, *_ in heard) == list(gaps)
    assert all(f"x: {name}" in said and file.endswith("samples.py") for name, said, file in heard)


def test_work_on_a_thread_may_map_again_without_waiting_for_itself():
    def total(n):
        return sum(in_order(abs, range(n), 2))

    assert list(in_order(total, range(20), 2)) == [n * (n - 1) // 2 for n in range(20)]


def test_default_threads_keep_within_every_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(budgets, "_quota", budgets._quota.__wrapped__)
    monkeypatch.setattr(budgets, "_CGROUP", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "cpu").mkdir()
    with threadpool_limits(5, "blas"), serial_blas:
        (tmp_path / "cpu.max").write_text("max 100000\n")
        (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
        (tmp_path / "cpu/cpu.cfs_quota_us").write_text("-1\n")
        assert available_threads() == (5 if blas_threads() else 64)
        (tmp_path / "cpu/cpu.cfs_quota_us").write_text("400000\n")
        assert available_threads() == 4
        (tmp_path / "cpu.max").write_text("250000 100000\n")
        assert available_threads() == 3
        monkeypatch.setenv("OMP_NUM_THREADS", "2")
        assert available_threads() == 2


@posix
@forks
def test_a_child_can_fit_while_its_parents_thread_holds_our_locks(large_paths):
    def stall():
        with serial_blas, sys.modules["raphson.objectives.fused"]._lock:
            inside.set()
            leave.wait(GUARD)

    parent, before = coefficients(2), blas_threads()
    inside, leave = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(stall)
        try:
            assert inside.wait(GUARD)
            assert_array_equal(in_a_child(coefficients, 2), parent)
            assert in_a_child(blas_threads) == before
        finally:
            leave.set()


@posix
def test_a_first_compilation_survives_threads_and_forks_and_is_announced_once(tmp_path):
    first = scene("racing", NUMBA_CACHE_DIR=tmp_path)

    assert first.count("\n") == 1
    assert first.startswith("raphson: compiling")
    assert scene("once", NUMBA_CACHE_DIR=tmp_path) == ""


def test_threads_may_each_begin_with_a_different_function():
    assert scene("entering") == ""


def test_a_loss_may_be_registered_while_another_thread_makes_a_kernel():
    assert scene("registering") == ""


@posix
def test_a_fit_needs_nowhere_to_write(tmp_path):
    """Files stand where the folders would go, which stops even root."""
    copy = tmp_path / "raphson"
    shutil.copytree(Path(rp.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for package in copy.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    before = set(tmp_path.rglob("*"))
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)

    assert "set NUMBA_CACHE_DIR" in scene("once", PYTHONPATH=tmp_path, **nowhere)
    assert set(tmp_path.rglob("*")) == before


def test_progress_false_silences_a_compilation(tmp_path):
    assert scene("quietly", NUMBA_CACHE_DIR=tmp_path) == ""
    assert any(tmp_path.rglob("*.nbc"))


def test_fits_are_right_under_each_of_joblibs_back_ends():
    assert "Error" not in scene("under_joblib")


@posix
def test_ctrl_c_stops_every_thread_and_leaves_nothing_behind(tmp_path):
    assert "Error" not in scene("interrupted", TMPDIR=tmp_path)


@posix
def test_ctrl_c_ends_the_command_quietly_and_removes_its_files(tmp_path):
    (spill := tmp_path / "spill").mkdir()
    command = [sys.executable, "-m", "raphson", "fit", "-", "y ~ x", "--memory", "1MB"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(spill)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        process.stdin.write(b"y,x\n")
        while not any(spill.glob("*/*")):
            process.stdin.write(b"1,2\n" * 2**20)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=GUARD) == (b"", b"")

    assert (process.returncode, list(spill.iterdir())) == (130, [])
