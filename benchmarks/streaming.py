"""From files to a logistic fit: time and peak memory, beside pandas and the fastest peer.

Run ``python -m benchmarks.streaming [GB ...]``. Each contender has a process of its own, and its
time includes reading but not its imports. Ours includes the standard errors and the summary.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import peers

FILE_GB = 0.25
ROWS = 1_250_000  # in a file of about that size
NUMBERS = 20
FACTORS = {"region": 8, "product": 30, "channel": 4}
PEERS_UP_TO_GB = 2
TOLERANCES = [10.0**-k for k in range(3, 11)]
ACCURACY = 1e-3  # standard errors


def write_files(folder):
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=ROWS).round(6) for j in range(NUMBERS)}
    eta = sum(rng.normal(scale=0.2) * x for x in columns.values())
    for name, count in FACTORS.items():
        codes = rng.integers(count, size=ROWS)
        columns[name] = pa.array([f"{name[0]}{k:02}" for k in range(count)]).take(codes)
        eta += rng.normal(scale=0.3, size=count)[codes]
    table = pa.table({"y": (rng.logistic(size=ROWS) < eta).astype(int), **columns})
    csv.write_csv(table, folder / "one.csv", csv.WriteOptions(quoting_style="none"))
    parquet.write_table(table, folder / "one.parquet")


def repeated(one, copies):
    """A glob of so many hard links to one file."""
    folder = one.parent / f"{copies}{one.suffix}"
    folder.mkdir(exist_ok=True)
    for k in range(len(os.listdir(folder)), copies):
        os.link(one, folder / f"{k:04}{one.suffix}")
    return folder / f"*{one.suffix}"


def ours(files, memory):
    import raphson as rp

    # A small streamed fit loads the libraries and the compiled loops.
    small = files.parent.parent / "small.csv"
    with open(small.with_name("one.csv")) as whole:
        small.write_text("".join(whole.readlines(2**24)))
    rp.glm("y ~ .", small, family="binomial", memory="10MB").summary()
    start = time.perf_counter()
    fit = rp.glm("y ~ .", files, family="binomial", memory=memory)
    fit.summary()
    return time.perf_counter() - start, fit.coef.to_numpy(), fit.se.to_numpy()


def loaded(files, engine):
    import pandas as pd

    types = dict.fromkeys(FACTORS, "category")
    frames = [
        pd.read_csv(path, engine=engine, dtype=types)
        if path.suffix == ".csv"
        else pd.read_parquet(path, read_dictionary=list(FACTORS))
        for path in sorted(files.parent.iterdir())
    ]
    frame = pd.concat(frames, ignore_index=True)
    for name in FACTORS:
        frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    return frame


def peer(files, engine, library, tol):
    import pandas as pd

    importlib.import_module("glum" if library == "glum" else "sklearn.linear_model")
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    frame = loaded(files, engine)
    y = frame.pop("y").to_numpy()
    if library == "glum":
        fit = peers.glum(frame, y, "binomial", drop_first=True)
    else:
        X = pd.get_dummies(frame, drop_first=True, dtype=float).to_numpy()
        fit = peers.sklearn("LogisticRegression", X, y, alpha=0, solver="newton-cholesky")
    coef = fit(tol)
    return time.perf_counter() - start, coef, None


def with_peak(job, *arguments):
    answer = job(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return answer, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def apart(job, *arguments):
    """A job's answer and its peak resident bytes, from a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak, job, *arguments).result()


def accurate_peer(files, engine, library, truth, tolerances):
    """At the loosest tolerance that is accurate enough, which ``tolerances`` then starts with."""
    while True:
        (seconds, coef, _), peak = apart(peer, files, engine, library, tolerances[0])
        error = np.max(np.abs(coef - truth[0]) / truth[1])
        if error <= ACCURACY or len(tolerances) == 1:
            return seconds, peak, error
        del tolerances[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=float, default=[2, 20], metavar="GB")
    parser.add_argument("--memory", default="512MB", help="raphson's budget")
    parser.add_argument("--only", default="", help="a pattern for the peers to time")
    parser.add_argument("--format", choices=["csv", "parquet"], help="by default, both")
    options = parser.parse_args()
    tolerances = {library: list(TOLERANCES) for library in ("glum", "scikit-learn")}
    print("| GB as CSV | format | contender | seconds | peak MB | times ours | off by (SE) |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        apart(write_files, Path(folder))
        for size in options.sizes:
            for kind, engines in (("csv", ["c", "pyarrow"]), ("parquet", ["pyarrow"])):
                if options.format not in (None, kind):
                    continue
                files = repeated(Path(folder, f"one.{kind}"), max(round(size / FILE_GB), 1))
                (base, *truth), peak = apart(ours, files, options.memory)
                row = f"| {size:g} | {kind} |"
                print(f"{row} raphson | {base:.2f} | {peak / 1e6:.0f} | | |", flush=True)
                for engine in engines * (size <= PEERS_UP_TO_GB):
                    for library, own in tolerances.items():
                        if not re.search(options.only, name := f"pandas ({engine}), {library}"):
                            continue
                        seconds, peak, error = accurate_peer(files, engine, library, truth, own)
                        print(
                            f"{row} {name} | {seconds:.2f} | "
                            f"{peak / 1e6:.0f} | {seconds / base:.1f} | {error:.0e} |",
                            flush=True,
                        )


if __name__ == "__main__":
    main()
