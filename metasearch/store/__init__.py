"""The archive: every run, design and episode, in one database."""

from metasearch.store.archive import Archive
from metasearch.store.tables import Call, Charge, Episode, Run, Trial, leader, total_usd

__all__ = ["Archive", "Call", "Charge", "Episode", "Run", "Trial", "leader", "total_usd"]
