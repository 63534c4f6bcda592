"""Results as Markdown."""

import statistics


def heading(text):
    print(f"## {text}\n")


def table(header, rows):
    def line(cells):
        return "|" + "".join(f" {cell} |" if cell != "" else " |" for cell in cells)

    print(line(header), "|" + "---|" * len(header), *map(line, rows), "", sep="\n")


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1000, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def verdict(value, limit, unit=""):
    """The cell for a goal of at most `limit`, which is empty where there is none."""
    return "" if limit is None else f"{limit:g}{unit}: {'met' if value <= limit else '**missed**'}"


def time_table(times, against, goals):
    """Sets each median of `take_turns` against that of one contender. `goals` maps names to ratios."""
    base, rows = statistics.median(times[against]), []
    for name, runs in times.items():
        median, p95 = statistics.median(runs), statistics.quantiles(runs, n=20, method="inclusive")[-1]
        ratio = median / base
        rows.append([name, duration(median), duration(p95), f"{ratio:.2f}", verdict(ratio, goals.get(name))])
    table(["", "Median", "95th percentile", f"Of {against}", "Goal"], rows)
