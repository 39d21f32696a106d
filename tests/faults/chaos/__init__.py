"""A cluster under load and faults, and a checker of what its clients saw."""
