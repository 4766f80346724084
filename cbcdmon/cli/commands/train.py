"""Learn vocabularies from footage, for `cbcdmon add --vocabulary`.

The packaged ones suit most material, so this is optional.
"""

import argparse
from pathlib import Path

from cbcdmon.cli.common import complain, media_files
from cbcdmon.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("footage", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> int:
    from cbcdmon.engine.training import sample_pictures
    from cbcdmon.fingerprint.word_training import train_vocabulary
    from cbcdmon.fingerprint.words import VOCABULARY_FILE

    failures: list[InputError] = []
    files = [file for path in options.footage for file in media_files(path)]
    vocabulary = train_vocabulary(sample_pictures(files, failures.append), options.seed)
    for failure in failures:
        complain(failure)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / VOCABULARY_FILE).write_bytes(vocabulary.to_bytes())
    print(f"wrote {options.out / VOCABULARY_FILE}")
    return 1 if failures else 0
