"""A consume-transform-produce application, and the kills that it must survive."""
