"""Errors that users can act on. The command line prints them without a traceback."""


class CbcdmonError(Exception):
    """A failure whose message names its cause."""

    exit_status = 1


class InputError(CbcdmonError):
    """One file, stream or reference is unusable; the others can go on."""


class UsageError(CbcdmonError):
    """The command, its configuration or a store that it names is wrong."""

    exit_status = 2
