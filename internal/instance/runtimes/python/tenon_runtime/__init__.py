"""Loads one Python function and serves calls to it."""
