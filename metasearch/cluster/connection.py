"""Connect to a Dask scheduler, or start a cluster on this machine."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from distributed import Client

from metasearch.cluster.crew import ClusterCrew
from metasearch.cluster.kit import packed
from metasearch.cluster.local import local_cluster
from metasearch.cluster.switchboard import Switchboard
from metasearch.errors import InputError
from metasearch.evaluation.stage import Stage
from metasearch.tasks import TaskOptions

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Cluster:
    client: Client

    @contextlib.contextmanager
    def crew(
        self, stage: Stage, options: TaskOptions, allow_unconfined: bool, notify: Callable[[str], None]
    ) -> Iterator[ClusterCrew]:
        if not self.client.nthreads():
            notify("The cluster has no worker yet. Start some with `dask worker`.")
        kit = packed(stage, options, allow_unconfined)
        with contextlib.closing(Switchboard(self.client, stage, kit, notify)) as board:
            yield ClusterCrew(self.client, board, stage.line)


@contextlib.contextmanager
def connected(address: str, episodes: int) -> Iterator[Cluster]:
    """`episodes` is how many a local cluster runs at once. TLS is set up by Dask's own configuration."""
    with contextlib.ExitStack() as stack:
        log = logging.getLogger("distributed")  # a lost scheduler is told as a pause, and not in tracebacks
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        address, security = stack.enter_context(local_cluster(episodes)) if address == "local" else (address, None)
        try:
            client = Client(address, timeout=CONNECT_SECONDS, security=security, set_as_default=False)
        except Exception as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error.__cause__ or error}. "
                "Start one with `dask scheduler`, and check Dask's TLS settings. "
                "`resume --cluster none` moves a run to this machine."
            ) from None
        stack.callback(_close, client)
        yield Cluster(client)


def _close(client: Client) -> None:
    with contextlib.suppress(OSError):
        client.close(timeout=2)
