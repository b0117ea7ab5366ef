"""A session as a person sees it: its messages, whichever host stored them, and its line in a list."""
