"""Events, outcomes and errors: the data that every layer shares."""
