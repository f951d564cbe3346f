"""Draws the manual's table of fit times: `make bench-chart`."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
_HEADER = "| Workload | Trees | dtrees (s) |"
_FIRST_PEER = 3


def read_table() -> tuple[list[str], list[list[str]]]:
    page = (DOCS / "performance.md").read_text("utf-8")
    lines = page[page.index(_HEADER) :].partition("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return header, rows


def draw(header: list[str], rows: list[list[str]]) -> Figure:
    figure = Figure((8, 4.2), layout="constrained")
    ax, peers = figure.subplots(), header[_FIRST_PEER:]
    for index, peer in enumerate(peers):
        shift, color = 0.14 * (index - (len(peers) - 1) / 2), f"C{index}"
        ax.plot([], [], "o", color=color, label=peer)
        for height, row in enumerate(rows):
            ax.plot(float(row[_FIRST_PEER + index]), height + shift, "o", color=color)
    ax.axvline(1, color="black")
    ax.set_xscale("log")
    ticks = [1, 2, 5, 10, 20, 50]
    ax.set_xticks(ticks, ["dtrees", *(f"{tick}" for tick in ticks[1:])])
    ax.set_yticks(range(len(rows)), [row[0].partition(",")[0] for row in rows])
    ax.invert_yaxis()
    ax.grid(color="0.9")
    ax.set_xlabel("Time of a fit, as a multiple of dtrees'")
    figure.legend(loc="outside upper center", ncols=len(peers), frameon=False)
    return figure


if __name__ == "__main__":
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "the same file each time"}):
        draw(*read_table()).savefig(
            DOCS / "fit-speed.svg", metadata={"Date": None, "Creator": None}
        )
