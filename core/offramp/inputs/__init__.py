"""Readers of users' traces of vehicles and of links, task graphs and tables."""
