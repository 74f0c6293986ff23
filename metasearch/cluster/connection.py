"""Connect to a Dask scheduler, or start a cluster on this machine."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from distributed import Client, Security

from metasearch.cluster.crew import ClusterCrew
from metasearch.cluster.kit import packed
from metasearch.cluster.local import local_cluster
from metasearch.cluster.switchboard import Switchboard
from metasearch.errors import InputError
from metasearch.evaluation.stage import Stage
from metasearch.tasks import TaskOptions

CONNECT_SECONDS = 10


class _Client(Client):  # type: ignore[misc]
    def __del__(self) -> None:
        """It is closed in good time. Dask's own would wait, and print a traceback, if it had never connected."""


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
        if address.startswith("tls://") and not (security or Security()).tls_client_cert:
            raise InputError(
                f"{address} needs a certificate. Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and the same with "
                "CLIENT__CERT and CLIENT__KEY in place of CA_FILE, to its files."
            )
        try:
            client = _Client(address, timeout=CONNECT_SECONDS, security=security, set_as_default=False)
        except Exception as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error.__cause__ or error}. "
                "Start one with `dask scheduler`, and check Dask's TLS settings. "
                "A run that has begun goes on here with `resume --cluster none`."
            ) from None
        stack.callback(_close, client)
        yield Cluster(client)


def _close(client: Client) -> None:
    with contextlib.suppress(OSError):
        client.close(timeout=2)
