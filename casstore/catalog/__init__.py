"""Named snapshots, admissions, routes and managed worktrees."""

from .catalog import Catalog, Worktrees
from .deletion import replay_deletion
from .entries import Admissions, Routes
from .transfer import (
    SavedAdmission,
    SavedSnapshot,
    read_admissions,
    read_projection,
    read_routes,
    read_snapshots,
    write_catalog,
    write_projection,
)

__all__ = [
    "Admissions",
    "Catalog",
    "Routes",
    "SavedAdmission",
    "SavedSnapshot",
    "Worktrees",
    "read_admissions",
    "read_projection",
    "read_routes",
    "read_snapshots",
    "replay_deletion",
    "write_catalog",
    "write_projection",
]
