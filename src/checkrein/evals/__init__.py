"""Evals: cases run against a flow, scored, and compared. `runner.py` is the place to start reading."""
