"""Plan a study: its rate of correct decisions, its sample size and its sampling times."""

from pkteach.schedules.curve import RateCurve, rate_curve
from pkteach.schedules.goals import Goal, Power, Rate, Selection
from pkteach.schedules.search import BestSchedule, SampleSize, best_schedule, smallest_n

__all__ = [
    "BestSchedule",
    "Goal",
    "Power",
    "Rate",
    "RateCurve",
    "SampleSize",
    "Selection",
    "best_schedule",
    "rate_curve",
    "smallest_n",
]
