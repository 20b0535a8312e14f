"""Recording what the `tools=` return and raise, and standing in for them on replay."""
