"""Reads and verifies the journal, and tests the policy. Its reads block, so async code calls them in a thread."""
