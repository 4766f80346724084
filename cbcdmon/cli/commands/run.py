"""Watch live streams.

Give a configuration file, or a library and streams as NAME=URL. Without Kafka, events go to
standard output as JSON Lines. SIGHUP reloads the file.
"""

import argparse
import gc
import signal
from functools import partial
from pathlib import Path
from typing import Any

from cbcdmon.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--config", type=Path, metavar="FILE")
    source.add_argument("--library", type=Path, metavar="DIR")
    parser.add_argument("streams", nargs="*", metavar="NAME=URL")
    parser.add_argument(
        "--state", type=Path, metavar="DIR", help="default: the library's path with -state added"
    )
    parser.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:9480")


def run(options: argparse.Namespace) -> int:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until the daemon is ready to reload.
    if options.config and (options.streams or options.state or options.listen):
        raise UsageError("with --config, the streams, the state folder and the address go in it")
    from cbcdmon.daemon.forking import start_fork_server

    start_fork_server()
    from cbcdmon.config import build_config, load_config

    if options.config:
        read = partial(load_config, options.config)
    else:
        read = partial(build_config, _tables(options))
    config = read()
    from cbcdmon.daemon.service import run_daemon

    gc.freeze()  # Collections need not visit the imports, which also makes for a quick exit.
    run_daemon(config, read)
    return 0


def _tables(options: argparse.Namespace) -> dict[str, Any]:
    streams = []
    for position, argument in enumerate(options.streams, 1):
        name, equals, url = argument.partition("=")
        if not equals or "://" in name:
            raise UsageError(f"write stream {position} as NAME=URL, like one=udp://127.0.0.1:5000")
        streams.append({"id": name, "url": url})
    return {
        "library": options.library,
        "state": options.state or f"{options.library.absolute()}-state",
        "http": {"listen": options.listen} if options.listen else {},
        "streams": streams,
    }
