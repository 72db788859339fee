"""The environment variables under which asv runs a benchmark."""

from kernelgate.measure.side import Side
from kernelgate.settings.project import Project


def asv_variables(project: Project, side: Side) -> dict[str, str]:
    """As in asv, today's `asv.conf.json` applies to every version. The paths are the side's."""
    if project.asv is None:
        return {}
    return {
        **project.asv.variables,
        "ASV": "true",
        "ASV_PROJECT": project.asv.project,
        "ASV_CONF_DIR": str(side.root / project.asv.folder),
        "ASV_BUILD_DIR": str(side.root),
        "ASV_BUILD_CACHE_DIR": str(side.cache_folder),
        "ASV_COMMIT": side.identity.commit,
        "ASV_ENV_TYPE": "existing",
        "ASV_ENV_NAME": "existing",
        "ASV_ENV_DIR": str(side.python.parent.parent),
    }
