"""Reading the journal and testing the policy: what people use to answer for what happened."""
