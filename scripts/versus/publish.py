"""Redraw the chart and rewrite the tables of docs/versus.md from docs/versus.json.

Run it as `python -m scripts.versus.publish`. A table is the text between `<!-- NAME -->` and
`<!-- end -->`. The cause of a loss is written by hand in its table, and is kept while it loses.
"""

import re

from scripts.versus import ROOT, chart, tables
from scripts.versus.figures import Figures

PAGE = ROOT / "docs" / "versus.md"


def rewritten(page: str, figures: Figures) -> str:
    ports = tables.ports_among(figures.rows)

    def table(match: re.Match[str]) -> str:
        name, old = match.groups()
        if name == "summary":
            text = tables.summary(ports)
        elif name == "losses":
            causes = dict(re.findall(r"^\| `(.+?)` \|.* \| (.+) \|$", old, re.MULTILINE))
            text = tables.losses(ports, causes)
        elif name == "ports":
            text = tables.details(ports)
        else:
            text = tables.details([row for row in figures.rows if row.section == name])
        return f"<!-- {name} -->\n{text}\n<!-- end -->"

    return re.sub(r"<!-- ([\w ]+) -->\n(.*?)<!-- end -->", table, page, flags=re.DOTALL)


def main() -> None:
    figures = Figures.load(PAGE.with_suffix(".json"))
    page, picture = PAGE.read_text("utf-8"), chart.draw(tables.ports_among(figures.rows))
    PAGE.write_text(rewritten(page, figures), "utf-8")
    PAGE.with_suffix(".svg").write_text(picture, "utf-8")


if __name__ == "__main__":
    main()
