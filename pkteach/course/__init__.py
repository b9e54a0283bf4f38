"""The instructor's workflow, built on nbgrader's directories and gradebook."""
