"""Servers that run systemd, and the manual whose commands they are given."""
