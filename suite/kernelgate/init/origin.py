"""Where this copy of kernelgate was installed from."""

import json
import re
from importlib import metadata
from urllib.parse import urlsplit

_ON_GITHUB = re.compile(
    r"kernelgate @ git\+(?:https://|ssh://git@)github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?@(\w+)"
)


def own_requirement() -> str:
    """A requirement that installs the same kernelgate again, or "" if its origin is unknown."""
    try:
        record = metadata.distribution("kernelgate").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return ""
    return requirement_from(record) if record else ""


def requirement_from(direct_url_json: str) -> str:
    """Reads the record that installers keep of a path or URL (PEP 610)."""
    record = json.loads(direct_url_json)
    url: str = record["url"]
    # The requirement is about to be committed, and a user name may be a token.
    user, _, _ = urlsplit(url).netloc.rpartition("@")
    if user not in ("", "git"):
        url = url.replace(f"{user}@", "", 1)
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"kernelgate @ {url}"


def action_address(requirement: str) -> str:
    """Return what a workflow's `uses` calls this kernelgate, or "" if it is not from GitHub."""
    found = _ON_GITHUB.fullmatch(requirement)
    return f"{found[1]}@{found[2]}" if found else ""
