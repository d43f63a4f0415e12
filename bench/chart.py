"""Draws the start-up times as an SVG bar chart. It has no background: its colours suit a light and a dark page."""
from collections.abc import Mapping
from html import escape

INK, BAR, ACCENT = "#757c85", "#8c939c", "#2b7de9"
WIDTH, BARS_LEFT, LONGEST_BAR = 720, 170, 470
TOP, ROW, BAR_HEIGHT = 40, 30, 18
TITLE = "Time to start one command and see it end (shorter is better)"


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 20 else f"{value:.1f} ms"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{attributes}>{escape(words)}</text>'


def draw(times: Mapping[str, float], ours: str, caption: str) -> str:
    """Bars on a linear scale from zero, shortest first."""
    rows = sorted(times.items(), key=lambda row: row[1])
    bottom = TOP + ROW * len(rows)
    height = bottom + 32
    summary = ", ".join(f"{name}: {milliseconds(value)}" for name, value in rows)
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
             f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="15" fill="{INK}">',
             f"<title>{TITLE}</title>", f"<desc>{escape(summary)}</desc>", text(8, 22, TITLE, ' font-weight="bold"')]
    for number, (name, value) in enumerate(rows):
        middle, length = TOP + ROW * (number + 0.5), LONGEST_BAR * value / rows[-1][1]
        style = f' fill="{ACCENT}" font-weight="bold"' if name == ours else ""
        lines += [text(BARS_LEFT - 10, middle + 5, name, f' text-anchor="end"{style}'),
                  f'<rect x="{BARS_LEFT}" y="{middle - BAR_HEIGHT / 2:.1f}" width="{length:.2f}" '
                  f'height="{BAR_HEIGHT}" fill="{ACCENT if name == ours else BAR}"/>',
                  text(BARS_LEFT + length + 8, middle + 5, milliseconds(value), style)]
    return "\n".join([*lines, text(8, bottom + 22, caption, ' font-size="13"'), "</svg>\n"])
