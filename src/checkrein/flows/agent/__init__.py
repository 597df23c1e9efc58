"""The parts of the agent loop, which itself is `flows/agent/loop.py`."""
