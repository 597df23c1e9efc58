"""The guard around an agent of another framework, whose tool calls, model requests and answers all pass through it."""
