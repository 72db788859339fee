"""Redraw the chart and rewrite the tables of docs/versus.md from docs/versus.json.

Run it as `python -m scripts.versus.publish`. A table is the text between `<!-- NAME -->` and
`<!-- end -->`. The causes of losses come from `causes`.
"""

import re

from scripts.versus import ROOT, chart, tables
from scripts.versus.causes import CAUSES
from scripts.versus.figures import Figures

PAGE = ROOT / "docs" / "versus.md"


def rewritten(page: str, figures: Figures) -> str:
    ports = tables.like_for_like(figures.rows)

    def table(match: re.Match[str]) -> str:
        name = match[1]
        if name == "headline":
            text = tables.headline(ports)
        elif name == "summary":
            text = tables.summary(ports)
        elif name == "losses":
            text = tables.losses(ports, CAUSES)
        elif name == "left out":
            text = tables.left_out(figures.rows)
        else:
            text = tables.others(figures.rows)
        return f"<!-- {name} -->\n{text}\n<!-- end -->"

    return re.sub(r"<!-- ([\w ]+) -->\n.*?<!-- end -->", table, page, flags=re.DOTALL)


def main() -> None:
    figures = Figures.load(PAGE.with_suffix(".json"))
    page, picture = PAGE.read_text("utf-8"), chart.draw(tables.like_for_like(figures.rows))
    PAGE.write_text(rewritten(page, figures), "utf-8")
    PAGE.with_suffix(".svg").write_text(picture, "utf-8")


if __name__ == "__main__":
    main()
