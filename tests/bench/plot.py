"""Hit rates over time, as SVG."""

import html

from .report import COLOURS

LEFT, RIGHT, TOP, BOTTOM = 56, 630, 64, 264


def hit_rate_chart(title: str, lines: dict[str, list[float]], step: float, marks: dict[str, float]) -> str:
    """Each line has one share for every `step` seconds. `marks` names moments, in seconds."""
    seconds = max(step * max(map(len, lines.values())), *marks.values())

    def x_of(time: float) -> float:
        return LEFT + (RIGHT - LEFT) * time / seconds

    def y_of(share: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * share

    def text(x: float, y: float, content: str, anchor: str = "middle", more: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{html.escape(content)}</text>'

    shapes = [text(16, 26, title, "start", 'font-size="14" font-weight="bold"')]
    for share in 0, 0.25, 0.5, 0.75, 1:
        shapes += [f'<path d="M{LEFT} {y_of(share):.0f}H{RIGHT}" stroke="#e4e6ea"/>',
                   text(LEFT - 8, y_of(share) + 4, f"{share:.0%}", "end")]
    tick = next(each for each in (1, 2, 5, 10, 30, 60, 120, 600) if seconds / each <= 9)
    shapes += [text(x_of(time), BOTTOM + 18, f"{time} s") for time in range(0, int(seconds) + 1, tick)]
    for name, time in marks.items():
        shapes += [f'<path d="M{x_of(time):.0f} {TOP - 8}V{BOTTOM}" stroke="#8a8f98" stroke-dasharray="3"/>',
                   text(x_of(time), TOP - 14, name)]
    for name, shares in lines.items():
        points = " ".join(f"{x_of((at + 0.5) * step):.1f},{y_of(share):.1f}"
                          for at, share in enumerate(shares))
        shapes += [f'<polyline points="{points}" fill="none" stroke="{COLOURS[name]}" stroke-width="2"/>',
                   text(x_of(len(shares) * step) + 6, y_of(shares[-1]) + 4, name, "start",
                        f'fill="{COLOURS[name]}"')]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{BOTTOM + 34}" '
                      'font-family="sans-serif" font-size="12" fill="#1f2328">',
                      '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
