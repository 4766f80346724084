"""List the library's references."""

import argparse
import json

from cbcdmon.cli.common import add_library_option


def configure(parser: argparse.ArgumentParser) -> None:
    add_library_option(parser)
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def run(options: argparse.Namespace) -> int:
    from cbcdmon.library.store import Library

    with Library.open(options.library) as library:
        references = library.references()
    if options.json:
        for reference in references:
            fields = json.loads(reference.to_json())
            shown = {key: fields[key] for key in ("id", "metadata", "policy", "added_at", "digest")}
            seconds = round(reference.seconds, 3)
            print(json.dumps(shown | {"seconds": seconds, "tracks": reference.tracks}))
        return 0
    width = max([2, *(len(reference.id) for reference in references)])
    print(f"{'id':{width}} {'seconds':>9}  {'tracks':14} metadata")
    for reference in references:
        metadata = " ".join(f"{key!r}={text!r}" for key, text in reference.metadata.items())
        tracks = ", ".join(reference.tracks)
        print(f"{reference.id:{width}} {reference.seconds:9.2f}  {tracks:14} {metadata}".rstrip())
    return 0
