"""A task is examples and a scorer."""

from metasearch.tasks.reading import TaskOptions, read_task
from metasearch.tasks.splits import Splits, split
from metasearch.tasks.task import Row, Task

__all__ = ["Row", "Splits", "Task", "TaskOptions", "read_task", "split"]
