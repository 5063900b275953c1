"""Results as Markdown tables and as a chart."""

import html
from typing import Any

from .measure import METRICS

Row = dict[str, Any]

HEADINGS = {"cpu_us": "CPU µs/request", "per_second": "requests/s", "p50_us": "p50 µs", "p99_us": "p99 µs",
            "peak_mib": "peak MiB"}
RATIO_HEADINGS = {"cpu_us": "CPU", "per_second": "throughput", "p50_us": "p50", "p99_us": "p99",
                  "peak_mib": "memory"}
COLOURS = {"ringway": "#0b6bcb", "twemproxy": "#e69f00", "predixy": "#8a8f98"}


def cell(content: object) -> str:
    if isinstance(content, float):
        return f"{content:,.0f}" if content >= 100 else f"{content:.3g}"
    return " ".join(str(content).replace("|", "\\|").split())


def table(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([cell(row.get(key, "")) for key in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def ratio_row(row: Row) -> Row:
    ratios, goal = row["ratios"], row["goal"]
    return {"workload": row["name"], "against": ", ".join(ratios["against"]),
            **{RATIO_HEADINGS[metric]: f"{ratios[metric]:.2f}x" for metric in METRICS},
            "CPU goal": f"{goal:g}x, {'met' if ratios['cpu_us'] >= goal else 'missed'}" if goal else ""}


def figure_rows(row: Row) -> list[Row]:
    measured = [{"workload": row["name"], "through": name,
                 **{HEADINGS[metric]: result[metric] for metric in METRICS},
                 "core busy": f"{result['busy']:.0%}", "generator busy": f"{result['generator_busy']:.0%}",
                 **result["observed"]} for name, result in row["results"].items()]
    return measured + [{"workload": row["name"], "through": name, "failure": failure[:300]}
                       for name, failure in row["failures"].items()]


def markdown(report: Row) -> str:
    parts = [f"{report['method']}\n"]
    if ratios := [ratio_row(row) for row in report["scenarios"] if row["ratios"]]:
        parts += ["## Ringway against the best peer\n",
                  "Each is the median of the rounds' ratios to the peer that did best in that column. "
                  "Above 1, Ringway is better.\n",
                  table(ratios)]
    if report["scenarios"]:
        parts += ["## Medians\n", "For `direct`, CPU and memory are those of the one Redis server.\n",
                  table([line for row in report["scenarios"] for line in figure_rows(row)])]
    for name, rows in report["studies"].items():
        parts += [f"## {name}\n", table(rows)]
    return "\n".join(parts)


def chart(rows: list[Row]) -> str:
    """Bars of CPU per request. Each workload has its own scale, since they differ a thousandfold."""
    def text(x: float, y: float, content: str, attributes: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{html.escape(content)}</text>'

    left, span, bar = 170, 420, 13
    shapes = [text(16, 26, "Proxy CPU per request, in µs. Shorter is better; each row has its own scale.",
                   'font-size="14" font-weight="bold"')]
    y = 48
    for row in rows:
        costs = {name: row["results"][name]["cpu_us"] for name in COLOURS if name in row["results"]}
        if len(costs) < 2:
            continue
        shapes.append(text(left - 10, y + bar * len(costs) / 2 + 4, row["name"], 'text-anchor="end"'))
        for name, cost in costs.items():
            width = span * cost / max(costs.values())
            shapes += [f'<rect x="{left}" y="{y}" width="{width:.1f}" height="{bar - 2}" '
                       f'fill="{COLOURS[name]}"/>',
                       text(left + width + 6, y + bar - 4, f"{cell(cost)} {name}", 'font-size="10"')]
            y += bar
        y += 10
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{y + 6}" '
                      'font-family="sans-serif" font-size="12" fill="#1f2328">',
                      '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
