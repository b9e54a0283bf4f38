"""The analysis of one dataset: ranking, verdict on process noise and interpretation."""
