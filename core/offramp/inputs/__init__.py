"""Readers of users' mobility traces and task graphs."""
