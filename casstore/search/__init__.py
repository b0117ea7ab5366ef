"""Search: ranking passages by a query's words, and finding every line that matches a pattern."""
