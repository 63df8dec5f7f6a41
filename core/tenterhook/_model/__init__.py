"""Events, outcomes and output: the data that every layer shares."""
