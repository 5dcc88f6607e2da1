"""Readers of users' mobility traces."""
