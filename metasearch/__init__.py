"""Find the LLM agent that does a task best, within a budget."""

__version__ = "0.1.0"
