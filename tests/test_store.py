"""The archive's schema."""

import sqlite3
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlmodel import SQLModel, create_engine

from metasearch.errors import InputError
from metasearch.store import Archive


def test_the_migrations_build_exactly_the_tables_that_the_code_uses():
    with Archive() as archive, archive.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_an_archive_of_the_first_schema_is_upgraded_with_its_rows():
    config = Config()
    config.set_main_option("script_location", "metasearch.store:migrations")
    with create_engine("sqlite:///archive.db").begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
    with sqlite3.connect("archive.db") as connection:
        connection.execute(
            "INSERT INTO trial (run_id, step, source, parents, operator, rationale, factors, description, status, "
            "score, rows, cost) VALUES ('r', 0, 'code', '[]', 'baseline', '', '{}', 'direct', 'led', 0.5, 4, 1)"
        )

    with Archive(".") as archive:
        assert [(t.score, t.copied_rows, t.positions) for t in archive.trials("r")] == [(0.5, 0, [0, 1, 2, 3])]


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


def test_a_migration_that_is_cut_short_leaves_nothing_half_made(monkeypatch):
    def cut_short(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.add_column", cut_short)
        Archive()

    with Archive() as archive:
        assert archive.searches() == []
