"""Proofs about a policy, by the solver Z3. Only `results` can be imported without the extra `prove`."""
