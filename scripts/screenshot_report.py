"""Take a picture of an HTML report or a history's site, with the Chromium that is on PATH."""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="what `--html` wrote")
    parser.add_argument("picture", type=Path, help="the PNG file to write")
    parser.add_argument("--dark", action="store_true", help="use the dark colours")
    parser.add_argument("--open", action="store_true", help="open the first case's detail")
    parser.add_argument("--view", default="", help="the address's part after #")
    parser.add_argument("--width", type=int, default=1200, metavar="PIXELS")
    parser.add_argument("--height", type=int, default=1000, metavar="PIXELS")
    arguments = parser.parse_args()
    if not arguments.report.is_file():
        parser.error(f"there is no file {arguments.report}")
    if (chromium := shutil.which("chromium")) is None:
        parser.error("needs `chromium` on PATH; on Debian, `apt-get install chromium`")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": arguments.width, "height": arguments.height},
            color_scheme="dark" if arguments.dark else "light",
            device_scale_factor=1.5,
        )
        page.goto(f"{arguments.report.resolve().as_uri()}#{arguments.view}")
        page.wait_for_selector("body[data-ready]")
        if arguments.open:
            page.locator(".case button").first.dispatch_event("click")
        page.screenshot(path=arguments.picture)


if __name__ == "__main__":
    main()
