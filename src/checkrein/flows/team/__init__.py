"""A team: ordinary agent runs and gates, from a demand to a tested branch. `flow.py` has its stages."""
