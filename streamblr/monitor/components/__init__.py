"""The parts of a key's state. `Component`, in base.pxi, says what each must do."""

from .._loop import Component, Counts, Detector, History, Machine, Regression, Screening
from .forecaster import ForecastAlarm, Forecaster

# In the order in which a row goes through them.
COMPONENTS: list[type[Component]] = [
    Screening,
    History,
    Regression,
    Machine,
    Counts,
    Detector,
    Forecaster,
    ForecastAlarm,
]
