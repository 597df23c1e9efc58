"""Draws a configuration and a history of faults from a seed, and holds what happens against an outside ledger."""
