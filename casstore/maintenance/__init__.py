"""An operator's upkeep of a store: backups, verification, statistics and keys."""
