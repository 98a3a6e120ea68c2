"""Runs a coding agent on small repository tasks, and judges each with a hidden check."""
