"""Manifests, which say what one flow sends and may do: `schema` as data, and `text` in plain sentences."""
