"""The archive's schema."""

import sqlite3
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel

from metasearch.errors import InputError
from metasearch.store import Archive


def test_the_migrations_build_exactly_the_tables_that_the_code_uses():
    with Archive() as archive, archive.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_an_archive_from_a_later_release_is_refused():
    with Archive(), sqlite3.connect("runs/archive.db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(InputError, match="newer metasearch"):
        Archive()


def test_a_file_that_is_no_database_is_refused_and_kept():
    Path("archive.db").write_text("my notes " * 100)

    with pytest.raises(InputError, match="Cannot open"):
        Archive(".")
    assert Path("archive.db").read_text() == "my notes " * 100
