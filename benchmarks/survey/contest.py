"""A quick race in one process: a short ladder of tolerances, and no patience with losers.

Tolerances are found on one thread, which leaves none spinning. The quickest peers are then timed
both that way and on all threads, and get the better time. raphson takes turns with them, since a
machine's speed drifts.
"""

import inspect
import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.race import timed
from benchmarks.survey.rows import Peer

PATIENCE = 4.0  # seconds for one fit, and for a search that can be cut short
REACH = 1.5  # a peer this many times slower than another will not catch up by using threads


class Overtime(BaseException):
    """Not an Exception, which a peer might catch."""


@dataclass
class Outcome:
    ours: float
    excess: float = 0.0  # raphson's, over the least loss that anyone found
    times: dict[str, float] = field(default_factory=dict)  # of the accurate peers
    bounds: dict[str, float] = field(default_factory=dict)  # still inaccurate after this long
    others: dict[str, str] = field(default_factory=dict)  # why each of the rest has no time


@contextmanager
def _within(seconds):
    def stop(*_):
        late.append(True)
        raise Overtime

    late = []
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if late:  # adelie catches everything
        raise Overtime


_pools = cache(ThreadpoolController)  # found on first use, when every peer has been imported


def _settle():
    """Wait until the threads of the last call have stopped spinning."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return


def _best(fit, guess):
    _settle()
    repeats = 100 if guess < 0.001 else int(np.clip(0.25 / guess, 1, 30))
    return min(timed(fit)[0] for _ in range(repeats))


def _search(peer, excess, slack, to_beat, ours):
    """Find the loosest accurate setting. Return its time and call.

    Failing that, return the time that was not enough, or in words why there is none.
    """
    tuned = inspect.signature(peer.fit).parameters
    calls = [partial(peer.fit, setting) for setting in peer.ladder] if tuned else [peer.fit]
    hopeless = REACH**2 * to_beat  # for an accurate fit, which a looser setting may yet hasten
    limit = min(PATIENCE, max(hopeless, 0.3))
    if peer.prepare:  # and it is cheaper to wait for it than to start it again
        peer.prepare()
        limit = PATIENCE
    loose, tight, found, why, began = -1, len(calls), None, None, time.perf_counter()
    while tight - loose > 1:
        k = loose + 1 if peer.climbs else (loose + tight) // 2
        try:
            with _within(limit):
                seconds, answer = timed(calls[k])
        except Overtime:
            if to_beat < np.inf:
                return found or "slower"
            tight, why = k, limit
            continue
        if seconds < 0.03 or (to_beat < 0.01 and seconds < 0.1):  # it may have been a cold start
            seconds = min(seconds, *(timed(calls[k])[0] for _ in range(1 + (seconds < 0.01))))
        if accurate := (gap := excess(answer)) <= slack:
            tight, found = k, (seconds, calls[k])
        else:
            loose = k
        if seconds > (hopeless if accurate else REACH * to_beat):
            return found or "slower"
        if peer.climbs and not found and seconds > 5 * ours:
            return seconds
        if found and time.perf_counter() - began > PATIENCE:
            break
    return found or why or f"off by {gap:.0e}"


def contest(task, alone=False):
    guess, answer = timed(task.ours)  # compiles the kernels, or loads them
    outcome = Outcome(min(guess, _best(task.ours, guess)))
    if alone:
        return outcome

    optimum, found = answer if task.optimum is task.ours else task.optimum(), {}
    with _pools().limit(limits=1):
        ours, least = task.loss(answer), task.loss(optimum)

        def excess(answer):
            nonlocal least
            loss = task.loss(answer)
            least = np.fmin(least, loss)
            return np.max(loss - least)

        for name, peer in task.peers.items():
            to_beat = min((seconds for seconds, _ in found.values()), default=np.inf)
            try:
                result = _search(Peer.of(peer), excess, task.slack, to_beat, outcome.ours)
            except Exception as error:  # one peer's failure does not end the survey
                result = f"{type(error).__name__}: {error!s:.60}"
            {tuple: found, float: outcome.bounds, str: outcome.others}[type(result)][name] = result
    outcome.excess = float(np.max(ours - least))

    times = outcome.times = {name: seconds for name, (seconds, _) in found.items()}
    close = [name for name, seconds in times.items() if seconds <= REACH * min(times.values())]
    guess, turns = outcome.ours, []
    for threads in (1, None):
        if guess < 0.5:
            turns.append(_best(task.ours, guess))
        for name in close:
            if threads is None or times[name] < 0.25:
                with _pools().limit(limits=threads):
                    times[name] = min(times[name], _best(found[name][1], times[name]))
    outcome.ours = min(turns, default=guess)
    return outcome
