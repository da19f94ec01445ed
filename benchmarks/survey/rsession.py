"""Peers in R. One process serves them all and times itself, so its start is left out."""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.race import Reported
from benchmarks.survey.doors import scratch
from benchmarks.survey.rows import Peer

PRELUDE = """
options(warn = -1)
doubles <- function(path) readBin(path, "double", file.size(path) / 8)
timed <- function(job) {
  began <- Sys.time(); force(job)
  c(as.numeric(Sys.time() - began, units = "secs"), job)
}
"""


@cache
def _session():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(["R", "--vanilla", "--no-echo"], text=True, **pipes)
    process.stdin.write(PRELUDE)
    return process


def _run(code):
    process = _session()
    try:
        print(f'invisible({{ {code} }}); cat("done\\n")', file=process.stdin, flush=True)
        if "done\n" not in process.stdout:
            raise RuntimeError("R stopped; is the package installed?")
    except BaseException:  # an abandoned job would answer the next question
        process.kill()
        process.wait()
        _session.cache_clear()
        raise


def peer(job, setup, X, y, **vectors):
    """Time ``job``, which gives numbers. It sees X, y, their table ``rows``, and ``tol``."""
    file = Path(scratch()).as_posix()

    def prepare():
        for name, values in {"X": X.T, "y": y, **vectors}.items():
            np.asarray(values, float).tofile(file)
            _run(f'{name} <- doubles("{file}")')
        _run(f"X <- matrix(X, length(y)); rows <- data.frame(y, X); {setup}")

    def fit(tol):
        _run(f'tol <- {tol:g}; writeBin(timed({{ {job} }}), "{file}")')
        numbers = np.fromfile(file)
        return Reported(numbers[0], numbers[1:])

    return Peer(fit if "tol" in job else lambda: fit(0), prepare=prepare)
