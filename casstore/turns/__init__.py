"""The context contract's turns: events, checkpoints, commits, leases and forks."""
