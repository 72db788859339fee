"""Makes single sides for tests. They last until `end_run`, which follows every test."""

import contextlib

from kernelgate.sides import sides
from kernelgate.sides.today import Today
from kernelgate.sides.versions import recorded_version, revision_version

_open = contextlib.ExitStack()


def end_run():
    _open.close()


def identity_of(project, *, snapshot=False):
    today = Today(project)
    if snapshot:
        today.keep_snapshot()
    return today.version.identity


def working_side(project, **options):
    return _open.enter_context(sides.working_side(project, **options))


def beside_today(project, old_version, **options):
    today = Today(project)
    return _open.enter_context(sides.Sides(today, old_version(today), today.version, **options))


def against(project, revision="HEAD", **options):
    return beside_today(
        project, lambda today: revision_version(today, revision, as_declared=True), **options
    )


def both_sides(project, revision="HEAD"):
    found = against(project, revision)
    return found.check_out(found.old), found.check_out(found.new)


def revision_side(project, revision):
    found = against(project, revision)
    return found.check_out(found.old)


def recorded_side(project, identity, file=None):
    found = beside_today(project, lambda today: recorded_version(today, identity, file))
    return found.check_out(found.old)
