"""Playwright's assertions. A test that imports this skips without Playwright."""

import pytest

PATIENCE_MS = 120_000  # only a hang takes this long

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE_MS)
