"""Validate a configuration and the stores that it names, and start nothing."""

import argparse
import sys
from pathlib import Path

from cbcdmon.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")


def run(options: argparse.Namespace) -> int:
    from cbcdmon.config import load_config
    from cbcdmon.daemon import journal
    from cbcdmon.daemon.feeds import check_feeds
    from cbcdmon.library.store import Library
    from cbcdmon.media.urls import redact

    config = load_config(options.config)
    if config.kafka:
        from cbcdmon.daemon.kafka import client_options

        client_options(config.kafka)
    if config.sources.ca_file and not config.sources.ca_file.is_file():
        raise UsageError(f"sources.ca_file: there is no file {config.sources.ca_file}")
    if config.state.is_file():
        raise UsageError(f"state: {config.state} is a file, not a folder")
    if (config.state / journal.FILE_NAME).exists():
        journal.open_reader(config.state).close()
    references = 0
    if config.library.exists():
        with Library.open(config.library) as library:
            references = library.count()
            check_feeds(config.streams, library)
    else:
        print(f"warning: {config.library} does not exist; run creates it empty", file=sys.stderr)

    print(f"library  {config.library} (references: {references})")
    print(f"state    {config.state}")
    print(f"http     {config.http.listen}")
    kafka = config.kafka
    print("events  ", f"{kafka.topic} on {kafka.bootstrap_servers}" if kafka else "standard output")
    if config.cluster:
        print(f"cluster  {config.cluster.name}, as the node {config.node}")
    for stream in config.streams:
        print(f"stream   {stream.id}: {redact(stream.url)}")
    print("The configuration is valid.")
    return 0
