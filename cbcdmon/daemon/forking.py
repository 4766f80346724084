"""The fork server. It has imported the engine but never opens the library, so workers start in
milliseconds and share its memory."""

import multiprocessing
import multiprocessing.forkserver

CONTEXT = multiprocessing.get_context("forkserver")


def start_fork_server() -> None:
    """Returns at once: the server does its imports while the daemon does its own."""
    CONTEXT.set_forkserver_preload(["cbcdmon.daemon.preload"])
    multiprocessing.forkserver.ensure_running()
