"""A broker under a memory cap, the clients that press on it, and one that must still be served."""
