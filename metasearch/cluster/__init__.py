"""Run episodes on a Dask cluster. Workers hold sandboxes and tools; keys, budget and archive stay with the search."""
