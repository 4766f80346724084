"""A trial's figures as a table, and its miss and false-alarm plot as SVG."""

from collections.abc import Mapping, Sequence

from cbcdmon.evaluation.charts import Axis, Series, chart
from cbcdmon.evaluation.metrics import Figures, Outcome, trade_off

_COLUMNS = {
    "copies": "copies",
    "missed": "missed",
    "false_alarms": "false",
    "extra": "extra",
    "false_alarms_per_hour": "false/h",
    "ndcr_balanced": "NDCR",
    "ndcr_no_false_alarm": "NOFA",
    "mean_f1": "F1",
    "precision": "precis.",
    "recall": "recall",
    "true_negative_rate": "TNR",
    "accuracy": "accur.",
    "mean_processing_s": "CPU s",
}


def _cell(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "-" if value is None else str(value)
    return f"{value:.3f}" if value < 100 else f"{value:.2g}"


def table(rows: Mapping[str, Figures]) -> str:
    width = max(map(len, rows))
    lines = [" " * width + "".join(f"{title:>8}" for title in _COLUMNS.values())]
    for name, figures in rows.items():
        cells = (_cell(getattr(figures, column)) for column in _COLUMNS)
        lines.append(name.ljust(width) + "".join(f"{cell:>8}" for cell in cells))
    return "\n".join(lines)


def plot(groups: Mapping[str, Sequence[Outcome]]) -> str:
    """One curve for each group, from the strictest threshold to a dot at the profile's own."""
    curves = {name: trade_off(outcomes) for name, outcomes in groups.items()}
    most = max(1.0, *(curve[-1][0] * 1.05 for curve in curves.values()))
    return chart(
        [Series(name, curve, curve[-1:]) for name, curve in curves.items()],
        Axis("False alarms per stream-hour", most, ".3g"),
        Axis("Copies missed", 1, ".0%"),
    )
