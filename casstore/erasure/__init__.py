"""Erasure: the mechanism and its receipts, and each call that uses it."""
