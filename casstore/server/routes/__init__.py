"""The API's routes, a module for each feature. A route's `role` is the least that its token must have."""
