"""Payloads: storing content under a ref, and reading, paging and searching it."""
