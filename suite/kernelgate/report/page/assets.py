"""What the comparison's page and the history's site are both made from."""

import importlib.resources

import jinja2

from kernelgate.report import records
from kernelgate.report.text import printable_lines


def asset(name: str, package: str = "kernelgate.report.page") -> str:
    return (importlib.resources.files(package) / name).read_text("utf-8")


def plotly() -> str:
    return asset("package_data/plotly.min.js", "plotly")


def render_template(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable_text
    return environment.from_string(template).render(**values)


def json_for_script(value: object) -> str:
    """Without a "<", no name can close the script element or open a comment in it."""
    return records.dumps(value).replace("<", "\\u003c")


def printable_text(text: str) -> str:
    return "\n".join(printable_lines(text))
