"""Plain charts as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_LEFT, _TOP, _WIDTH, _HEIGHT, _LEGEND_LINE = 70, 20, 520, 380, 18

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    """From 0 to `most`. `style` formats its ticks."""

    title: str
    most: float
    style: str = ".4g"


@dataclass(frozen=True)
class Series:
    name: str
    line: Points = ()
    dots: Points = ()


def chart(all_series: Sequence[Series], across: Axis, upright: Axis) -> str:
    def placed(points: Points) -> list[tuple[float, float]]:
        return [
            (_LEFT + _WIDTH * x / (across.most or 1), _TOP + _HEIGHT * (1 - y / upright.most))
            for x, y in points
        ]

    height = max(_TOP + _HEIGHT + 55, _TOP + _LEGEND_LINE * (len(all_series) + 1))
    marks = [f'<rect width="800" height="{height}" fill="white"/>', *_axes(across, upright)]
    for number, series in enumerate(all_series):
        colour = f"hsl({number * 137.5 % 360:.0f},70%,38%)"
        if path := " ".join(f"{x:.1f},{y:.1f}" for x, y in placed(series.line)):
            marks += [
                f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
            ]
        for x, y in placed(series.dots):
            marks += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}"/>']
        legend_y = _TOP + 10 + _LEGEND_LINE * number
        marks += [_text(_LEFT + _WIDTH + 20, legend_y, series.name, "start", colour)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{height}" '
        'font-family="sans-serif" font-size="13">\n' + "\n".join(marks) + "\n</svg>\n"
    )


def _axes(across: Axis, upright: Axis) -> list[str]:
    marks = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = _LEFT + _WIDTH * share, _TOP + _HEIGHT * (1 - share)
        marks += [
            f'<path d="M{x} {_TOP}v{_HEIGHT}M{_LEFT} {y}h{_WIDTH}" stroke="#ddd"/>',
            _text(x, _TOP + _HEIGHT + 20, format(across.most * share, across.style)),
            _text(_LEFT - 10, y + 4, format(upright.most * share, upright.style), "end"),
        ]
    turned = _text(-_TOP - _HEIGHT / 2, 18, upright.title)
    below = _text(_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 44, across.title)
    return [*marks, below, f'<g transform="rotate(-90)">{turned}</g>']


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "black") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
