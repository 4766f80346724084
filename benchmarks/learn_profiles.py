"""Learns the packaged normalisation and thresholds, and prints the papers' comparisons.

    uv run python benchmarks/learn_profiles.py TRIAL

TRIAL is a folder that `cbcdmon evaluate --only picture,both --keep` wrote, or one like it. This is
`evaluate --learn` once for every matcher, and `evaluate --compare`, over one pass of lookups.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

from cbcdmon.cli.common import complain
from cbcdmon.engine.uniform.profile import MATCHERS, MOST_LEVELS, PAPERS
from cbcdmon.engine.uniform.recipes import CALIBRATION_FILE
from cbcdmon.engine.uniform.vocabularies import DESCRIBERS, read_vocabulary
from cbcdmon.evaluation import calibration, report
from cbcdmon.evaluation.bench import open_bench
from cbcdmon.evaluation.comparisons import compare
from cbcdmon.evaluation.metrics import Costs, summarise
from cbcdmon.evaluation.trial import Trial
from cbcdmon.library.record import Recipe
from cbcdmon.matching.result_fusion import Thresholds

# Each profile's part, its cases for each alteration, and other detectors to learn beside it.
RUNS = {"tree": ("picture", 14, ()), "multimodal": ("both", 7, ("peaks",))}
MATCHINGS = [("tpm", levels) for levels in range(MOST_LEVELS + 1)]
MATCHINGS += [(matcher, 3) for matcher in MATCHERS if matcher != "tpm"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", type=Path)
    options = parser.parse_args()
    tables, learned = {}, {}
    for name, (part, count, others) in RUNS.items():
        paper = PAPERS[name]
        wide = replace(paper, detectors=paper.detectors + others)
        vocabularies = {d: read_vocabulary(d) for d in paper.detectors if d in DESCRIBERS}
        recipe = Recipe(name, vocabularies, wide.to_bytes())
        trial = Trial.load(options.trial).select([part], count)
        with open_bench(trial, recipe, lambda _: None, complain) as bench:
            cases = bench.observe()
            tables |= calibration.with_equalisation(wide, cases).equalisation
            paper = replace(paper, equalisation=tables)
            for matcher, levels in MATCHINGS:
                profile = replace(paper, matcher=matcher, levels=levels)
                profile = replace(
                    profile, thresholds=learned.get(profile.scoring, Thresholds({}, {}))
                )
                for detectors in filter(None, (others, paper.detectors)):
                    profile = replace(profile, detectors=detectors)
                    profile = calibration.with_thresholds(bench.library, profile, cases)
                learned[profile.scoring] = profile.thresholds
            groups = dict(compare(bench.library, paper, cases, tolerated=0))
            shipped = replace(paper, thresholds=learned[paper.scoring])
            groups["as packaged"] = [calibration.replay(bench.library, shipped, c) for c in cases]
            rows = {n: summarise(g, bench.library.hours(), Costs()) for n, g in groups.items()}
            print(f"{name} on {part}\n{report.table(rows)}\n", flush=True)
    packaged = {"thresholds": {n: asdict(t) for n, t in learned.items()}, "equalisation": tables}
    path = Path(__file__).parent.parent / "cbcdmon" / "data" / CALIBRATION_FILE
    path.write_text(json.dumps(packaged) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
