"""On many machines: Temporal chooses the worker, and holds nothing but ids and times."""
