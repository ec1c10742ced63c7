"""Where the region tasks run: on this job's threads, or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from sclapa_cli.options import Runtime
from sclapa_cli.parallel import thread_pool
from sclapa_cli.pipeline.executor_options import ExecutorOptions


@contextmanager
def open_executor(runtime: Runtime, options: ExecutorOptions) -> Iterator[Executor]:
    """An executor for single-threaded tasks. Leaving the block drops those still queued."""
    pool = thread_pool(runtime.threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
