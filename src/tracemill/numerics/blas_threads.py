"""Keeping BLAS and OpenMP to one thread, so that sums are taken in one order on any machine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context, or a decorator for an analysis, whose only threads are then its `threads`."""
    with _controller(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries is slow, and only an import adds one."""
    return ThreadpoolController()
