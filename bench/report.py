# SPDX-License-Identifier: GPL-2.0
"""Summarise lines of "title, variant, value", with tabs between them, from standard input.

Each variant gets its median and range, and its ratio to the first variant of
the title. The range of a ratio is from the extremes of both.
"""
import sys
from statistics import median
from typing import Iterable


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(value: float) -> str:
    return f"{value:.3f}" if 0.9 < value < 1.1 else f"{value:.3g}"


def row(variant: str, values: list[float], reference: list[float]) -> str:
    spread = f"({number(min(values))} to {number(max(values))})" if len(values) > 1 else "(one run)"
    text = f"  {variant:28}{number(median(values)):>10} {spread:23} "
    if values is not reference and min(reference) > 0:
        text += f"x {ratio(median(values) / median(reference))}"
        if len(values) > 1:
            text += f" ({ratio(min(values) / max(reference))} to {ratio(max(values) / min(reference))})"
    return text.rstrip()


def summary(lines: Iterable[str]) -> Iterable[str]:
    figures: dict[str, dict[str, list[float]]] = {}
    for line in lines:
        title, variant, value = line.split("\t")
        figures.setdefault(title, {}).setdefault(variant, []).append(float(value))

    for title, variants in figures.items():
        yield title
        reference = next(iter(variants.values()))
        for variant, values in variants.items():
            # Errors are compared with zero, not with each other.
            yield row(variant, values, values if title.startswith("Error") else reference)


if __name__ == "__main__":
    print("\n".join(summary(sys.stdin)))
