"""Feedback pages, which show students their marks, hints and comments."""
