"""Running job groups on a Dask cluster."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pickle import PicklingError, loads
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
from sklearn import get_config

from whyfit.data.dataset import Dataset
from whyfit.errors import InputError, describe_exception
from whyfit.execution.job_group import JobGroup
from whyfit.execution.joblib_backend import ResultStream, run_job_groups
from whyfit.execution.preprocessing import TransformerCache

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60  # for a cluster that has no worker
TASKS_PER_THREAD = 8  # enough to balance the load, and few enough for the scheduler

_is_cluster_requested = ContextVar("is_cluster_requested", default=False)


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    """Within the block, run all fits on the Dask scheduler at `address`. None has no effect."""
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except ImportError:
        raise InputError("A cluster needs Dask: pip install 'whyfit[cluster]'.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't reach a Dask scheduler at {address} ({describe_exception(error)})."
        ) from error
    token = _is_cluster_requested.set(True)
    try:
        with client:
            yield
    finally:
        _is_cluster_requested.reset(token)


class DaskBackend:
    """Submits the job groups of one run to a Dask client. What it sent is released along with it."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._dataset_futures: WeakKeyDictionary[Dataset, Any] = WeakKeyDictionary()

    @staticmethod
    def from_active_client(n_jobs: int) -> "DaskBackend | None":
        """Return a backend on the active Dask client, or None if there is none.

        With `n_jobs=1` the data stays in this process, unless `connect_to_cluster` named a cluster.
        """
        if n_jobs != 1 or _is_cluster_requested.get():
            with suppress(KeyError, ValueError):
                return DaskBackend(sys.modules["distributed"].default_client())
        return None

    def run_groups(
        self, dataset: Dataset, groups: Sequence[JobGroup], check_deadline: Callable[[], None]
    ) -> ResultStream:
        """Yield the results of `groups` as they arrive. A chunk that can't be pickled yields nothing."""
        from distributed import wait

        self._wait_for_worker()
        thread_count = max(sum(self.client.nthreads().values()), 1)
        chunk_size = math.ceil(len(groups) / (TASKS_PER_THREAD * thread_count))
        pending = set()
        for start in range(0, len(groups), chunk_size):
            with suppress(TypeError, PicklingError):
                chunk = cloudpickle.dumps(groups[start : start + chunk_size])
                state = self._send_dataset(dataset)
                pending.add(self.client.submit(_run_chunk, state, chunk, get_config(), pure=False))
        try:
            while pending:
                check_deadline()
                try:
                    finished, pending = wait(pending, timeout=1, return_when="FIRST_COMPLETED")
                except TimeoutError:
                    self._wait_for_worker()
                    continue
                try:
                    results = [result for future in finished for result in future.result()]
                except Exception as error:
                    raise InputError(
                        f"The cluster could not run a fit ({describe_exception(error)})."
                    ) from error
                yield from results
        finally:
            self.client.cancel(list(pending))

    def _send_dataset(self, dataset: Dataset) -> Any:
        """Return a future of `dataset` and a transformer cache, of which each worker gets a copy.

        It is a task, which Dask reruns if its workers are lost. Scattered data could not be recovered.
        """
        if dataset not in self._dataset_futures:
            payload = cloudpickle.dumps((replace(dataset), TransformerCache()))
            self._dataset_futures[dataset] = self.client.submit(loads, payload, pure=False)
        return self._dataset_futures[dataset]

    def _wait_for_worker(self) -> None:
        """Block until the cluster has a worker, and raise `InputError` after the timeout."""
        try:
            self.client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"The cluster has had no worker for {WORKER_TIMEOUT_SECONDS} seconds.") from None


def _run_chunk(state: tuple[Dataset, TransformerCache], chunk: bytes, sklearn_config: dict[str, Any]) -> Any:
    """Run the pickled job groups in `chunk` on a Dask worker, and return their indexed results."""
    dataset, cache = state
    return run_job_groups(dataset, loads(chunk), cache, sklearn_config)
