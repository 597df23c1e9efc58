"""`wrap`: an outside agent inside the sandbox, with its terminal, its hooks and its own API, and nothing else."""
