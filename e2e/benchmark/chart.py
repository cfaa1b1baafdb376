"""The chart of docs/performance.md."""

import matplotlib.pyplot as plt


def draw(path: str, names: list[str], native: list[float], peer: list[float]) -> None:
    """Plot each row's times, given as multiples of the limit."""
    figure, axes = plt.subplots(figsize=(7.5, 0.3 * len(names) + 1.3), layout="constrained")
    axes.hlines(names, native, peer, color="#c8c8c8")
    axes.plot(peer, names, "s", color="#d95f02", label="fastest peer")
    axes.plot(native, names, "o", color="#1b6ca8", label="native")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("time, as a multiple of only reading the input and writing the output")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)
