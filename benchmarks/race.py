"""Time several fitters on one task, each at the loosest tolerance that is accurate enough."""

import multiprocessing
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TOLERANCES = [m * 10.0**-k for k in range(-2, 15) for m in (3, 1)]
REPEATS = 5


@dataclass(frozen=True)
class Task:
    """One job. A fitter returns an answer, and ``loss`` scores it: lower is better."""

    ours: Callable[[], object]
    peers: dict[str, Callable[[float], object]]
    loss: Callable[[object], float]
    optimum: Callable[[], object]  # a peer at a very tight tolerance
    slack: float = 1e-4
    nbytes: int = 0  # size of X, where extra memory is reported
    patience: float = 40.0  # seconds after which one fit is abandoned

    def excess(self, answer, best):
        """A path has a loss for each of its fits, and the worst one counts."""
        return float(np.max(self.loss(answer) - best))


@dataclass(frozen=True)
class Reported:
    """The answer of a program that times itself, leaving out its start and its files."""

    seconds: float
    answer: object


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float | None = None
    excess: float | None = None
    note: str = ""


def timed(fit):
    start = time.perf_counter()
    answer = fit()
    if isinstance(answer, Reported):
        return answer.seconds, answer.answer
    return time.perf_counter() - start, answer


def _clock(fit):
    time.sleep(0.15)  # lets the previous call's BLAS or OpenMP threads stop spinning
    return timed(fit)


def _best(fit, first):
    return min([first, *(_clock(fit)[0] for _ in range(REPEATS - 1))])


def _time_ours(task, best, beat):
    task.ours()  # compiles the kernels, or loads them from the cache
    beat()
    seconds, answer = _clock(task.ours)
    seconds, note = _best(task.ours, seconds), ""
    if task.nbytes:
        tracemalloc.start()
        task.ours()
        note = f"extra memory {tracemalloc.get_traced_memory()[1] / task.nbytes:.2f} of X"
    return Timing("raphson", seconds, task.excess(answer, best), note)


def _time_peer(task, name, best, beat, to_beat):
    """Stride down the tolerances to an accurate one, then bisect back to the loosest.

    A peer is dropped once it is slower than an accurate rival while still inaccurate.
    """

    def fit(k):
        beat()
        return task.peers[name](TOLERANCES[k])

    fit(0)  # imports and conversions are not timed
    loose, tight, found = -1, len(TOLERANCES), None
    while tight - loose > 1:
        k = (loose + tight) // 2 if found else min(loose + 5, tight - 1)
        seconds, answer = _clock(lambda k=k: fit(k))
        excess = task.excess(answer, best)
        if excess <= task.slack:
            tight, found = k, (seconds, excess)
        elif seconds > 1.25 * to_beat:
            return Timing(name, None, excess, f"not yet accurate after {seconds:.1f} s")
        else:
            loose = k
    if not found:
        return Timing(name, None, excess, "never accurate enough")
    seconds = found[0] if found[0] > 1.5 * to_beat else _best(lambda: fit(tight), found[0])
    return Timing(name, seconds, found[1], f"tol {TOLERANCES[tight]:.0e}")


def _isolated(work, give_up, patience):
    """Run ``work`` in a child, so that no library's threads or patches touch another's."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        warnings.simplefilter("ignore")
        try:
            sender.send(work(lambda: sender.send(None)))
        except ImportError as error:
            sender.send(give_up(f"{error.name} is not installed"))

    process = context.Process(target=child)
    process.start()
    sender.close()
    try:
        while receiver.poll(patience):
            if (message := receiver.recv()) is not None:
                return message
        return give_up(f"over {patience:.0f} s")
    except EOFError:
        return give_up("crashed")
    finally:
        process.kill()
        process.join()


def race(task, wanted=lambda name: True):
    """Yield a Timing for raphson and then for each peer."""

    def no_optimum(why):
        raise RuntimeError(f"the reference fit failed: {why}")

    best = _isolated(lambda beat: task.loss(task.optimum()), no_optimum, task.patience)
    times = [task.patience / 4]
    for name in filter(wanted, ["raphson", *task.peers]):

        def work(beat, name=name):
            if name == "raphson":
                return _time_ours(task, best, beat)
            return _time_peer(task, name, best, beat, min(times))

        timing = _isolated(work, lambda why, name=name: Timing(name, note=why), task.patience)
        if timing.seconds and name != "raphson":
            times.append(timing.seconds)
        yield timing
