"""A history as a static site: a front page, its scripts, and a file of data for each case.

Data files are scripts, since a page that is opened from a folder may fetch nothing else.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.files import make_folder, require_writable, write_atomically
from kernelgate.history.context import Context
from kernelgate.history.series import Change, History
from kernelgate.report.page.assets import asset, json_for_script, plotly, render_template
from kernelgate.report.site.content import Content

__all__ = ["require_site_folder", "write_site"]

_MARK = b'<meta name="generator" content="kernelgate history">'
_CASE_FILE = re.compile(r"[0-9a-f]{16}\.js")
_DATA_FOLDER = "kernelgate"


def require_site_folder(folder: Path) -> None:
    front = folder / "index.html"
    require_writable(front)
    if front.exists() and _MARK not in front.read_bytes():
        raise KernelgateError(f"{front} is another site's page; name a folder of its own")


def write_site(
    folder: Path,
    histories: Mapping[str, History],
    changes: Mapping[str, Mapping[str, Sequence[Change]]],
    context: Context,
) -> None:
    """`changes` go by quantity and case, and choose the cases that are shown."""
    content, data = Content(histories, changes, context), folder / _DATA_FOLDER
    make_folder(data)
    written = set()
    for file, case in content.cases():
        (data / file).write_text(f"Site.receive({json_for_script(case)});", "utf-8")
        written.add(file)
    write_atomically(data / "runs.js", f"Site.receive({json_for_script(content.runs())});")
    write_atomically(data / "plotly.js", plotly())
    page = render_template(
        asset("site.html", __name__),
        title=context.name,
        summary=content.summary(),
        data=json_for_script(content.front()),
        style=asset("page.css") + asset("site.css", __name__),
        scripts=[
            *map(asset, ("plots.js", "detail.js")),
            *(asset(name, __name__) for name in ("timeline.js", "site.js")),
        ],
    )
    write_atomically(folder / "index.html", page)
    for path in data.iterdir():
        if _CASE_FILE.fullmatch(path.name) and path.name not in written:
            path.unlink()
