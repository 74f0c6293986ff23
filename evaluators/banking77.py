"""A bank's customer messages, each with one of 77 intents.

The publisher's test file is the test split. Casanueva et al. 2020.
"""

from collections.abc import Iterator
from pathlib import Path

from metasearch.tasks.published import Published, found_in, from_github
from metasearch.tasks.tables import read_table

_CHECKSUMS = {
    "train": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "test": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
}
_REPOSITORY = "PolyAI-LDN/task-specific-datasets"
_COMMIT = "57ec275d8078af65b7731c2a98be812d844a6d6b"
PUBLISHED = Published(
    f"github.com/{_REPOSITORY}",
    "CC BY 4.0",
    "banking77",
    [from_github(_REPOSITORY, _COMMIT, f"banking_data/{split}.csv", sha) for split, sha in _CHECKSUMS.items()],
)
INSTRUCTIONS = "Name the intent of this message from a bank's customer."
METRIC = "label"


def examples(folder: Path) -> Iterator[dict[str, str]]:
    for split in _CHECKSUMS:
        for row in read_table(found_in(folder, f"{split}.csv")[0]).records:
            yield {"input": row["text"], "target": row["category"], "split": split}
