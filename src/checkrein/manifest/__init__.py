"""What one flow sends and may do: `shape` has it as data, and `text` in plain sentences."""
