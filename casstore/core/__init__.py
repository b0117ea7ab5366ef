"""What every feature builds on: the tables, a caller's right to a session, holds, and the audit log."""
