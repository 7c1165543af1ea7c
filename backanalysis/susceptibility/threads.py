"""Work shared among threads, with progress. The learners and the kernels all release the interpreter."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from backanalysis.events import Progress, emit

MAX_THREADS = 8
Task = TypeVar("Task")
Result = TypeVar("Result")


def each(step: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    pool = ThreadPoolExecutor(max(int(asked), 1) if asked.isdigit() else min(cpu_count(), MAX_THREADS))
    results = []
    emit(Progress(step, 0, len(tasks)))
    try:
        with threadpool_limits(1, "blas"):
            for result in pool.map(work, tasks):
                results.append(result)
                emit(Progress(step, len(results), len(tasks)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return results
