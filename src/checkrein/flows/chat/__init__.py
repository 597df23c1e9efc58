"""Conversations: an agent's run that takes one message after another."""
