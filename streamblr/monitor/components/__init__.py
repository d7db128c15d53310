"""The parts of a key's state. `Component`, in base.pxi, says what each must do."""

from .._loop import Component, Counts, Detector, Lags, Machine, Regression, Screening
from .forecaster import ForecastAlarm, Forecasting

# In the order in which a row goes through them.
COMPONENTS: list[type[Component]] = [
    Screening,
    Lags,
    Regression,
    Machine,
    Counts,
    Detector,
    Forecasting,
    ForecastAlarm,
]
