"""Copy one archive into another, whole or not at all."""

from collections import Counter

from sqlalchemy import select
from sqlmodel import SQLModel

from metasearch.errors import InputError
from metasearch.store.archive import Store

BATCH = 500
KINDS = ("search", "imported", "evaluate")


def copy_archive(source: Store, target: Store) -> dict[str, int]:
    """Returns the rows that were read from each table. Runs that `target` has already are left as they are there."""
    known = {run.id: run.created for run in target.runs(*KINDS)}
    runs = source.runs(*KINDS)
    for run in runs:
        if known.get(run.id, run.created) != run.created:
            raise InputError(f"Another run in {target.home} has the id {run.id}. Copy into another database.")
        if source.is_held(run.id):
            raise InputError(f"{run.id} is running. Wait for it, or stop it first.")
    counts = Counter[str]()
    new = {run.id for run in runs} - set(known)
    with source.database.engine.connect() as reading, target.transaction() as writing:
        for table in SQLModel.metadata.sorted_tables:
            run_column = "id" if table.name == "run" else "run_id"
            columns = [column for column in table.c if (table.name, column.name) != ("charge", "id")]
            for batch in reading.execute(select(*columns)).mappings().partitions(BATCH):
                rows = [dict(row) for row in batch if run_column not in row or row[run_column] in new]
                if rows:
                    writing.execute(target.database.insert(table).on_conflict_do_nothing(), rows)
                    counts[table.name] += len(rows)
    return counts | Counter(skipped=len(runs) - len(new))
