"""Imported by the fork server alone: everything that workers should share."""

import gc

import cbcdmon.cli.main
import cbcdmon.daemon.worker  # noqa: F401

# Otherwise each worker's first collection would write to, and so copy, all of these objects.
gc.freeze()
