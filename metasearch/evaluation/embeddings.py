"""Recall by meaning: a vector for each training row, and one for each query, all through the gateway."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property

import numpy as np

from metasearch.errors import InputError
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Gateway, Reply, RequestRefused
from metasearch.runtime.vectors import unpacked
from metasearch.store import Archive, Run
from metasearch.tasks import Row
from metasearch.tasks.task import fingerprint

BATCH = 64
BATCHES_IN_FLIGHT = 4
MOST_ROWS = 20_000


class Embedder:
    def __init__(self, endpoint: Endpoint, gateway: Gateway, archive: Archive, run: Run) -> None:
        self._endpoint, self._gateway, self._archive, self._run = endpoint, gateway, archive, run

    def index(self, rows: Sequence[Row]) -> None:
        """Embed the training rows, unless the run has done so."""
        if self._run.embeddings:
            return
        batches = [[row.input for row in rows[start : start + BATCH]] for start in range(0, len(rows), BATCH)]
        try:
            with ThreadPoolExecutor(BATCHES_IN_FLIGHT) as pool:
                replies = list(pool.map(self._embed, batches))
        except RequestRefused as refusal:
            raise InputError(f"The training rows cannot be embedded: {refusal}. Check --embedding-model.") from None
        vectors = [[vector] for reply in replies for vector in reply.text.split()]
        self._archive.add_snapshot(fingerprint(vectors), vectors)
        self._run.embeddings = {"wire": asdict(self._endpoint.wire), "snapshot": fingerprint(vectors)}
        self._archive.save(self._run)

    def similarity(self, query: str) -> tuple[list[float], Reply]:
        """How like `query` each training row is, and the call that it took."""
        reply = self._embed([query])
        return (self._matrix @ np.array(unpacked(reply.text), np.int32)).tolist(), reply

    def _embed(self, texts: list[str]) -> Reply:
        return self._gateway.embed(self._endpoint, texts)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """Of 32-bit integers, which hold any product of two of these vectors exactly."""
        assert self._run.embeddings
        vectors = self._archive.snapshot(self._run.embeddings["snapshot"])
        return np.stack([np.array(unpacked(vector), np.int32) for (vector,) in vectors])
