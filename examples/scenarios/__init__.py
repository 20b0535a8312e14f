"""A shop's agents, and twenty recorded scenarios that test them. See README.md."""
