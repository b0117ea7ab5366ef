"""Named snapshots, admissions, routes and managed worktrees."""
