"""Conversion of the files that students submit into notebooks that can be graded."""
