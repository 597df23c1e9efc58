"""An agent: a model that calls tools until its work is verified. Start reading at `loop.py`."""
