"""The work of `cbcdmon evaluate`: get a trial, run it, and print what came of it."""

import argparse
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

from cbcdmon.cli.common import Failures, complain, media_files
from cbcdmon.engine.floor import floor_settings
from cbcdmon.engine.profiles import load_recipe
from cbcdmon.engine.uniform.profile import Profile
from cbcdmon.errors import InputError, UsageError
from cbcdmon.evaluation import calibration, report
from cbcdmon.evaluation.bench import Bench, open_bench
from cbcdmon.evaluation.comparisons import compare
from cbcdmon.evaluation.metrics import Costs, Outcome, by_cell, summarise
from cbcdmon.evaluation.rendering import Plan, render_trial
from cbcdmon.evaluation.trial import TRUTH, Trial
from cbcdmon.library.record import Recipe
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile

DEFAULT_CASES = 6
# Fewer would leave the strongest false score to luck, and so the thresholds too low.
FEWEST_CASES_TO_LEARN = 12


def evaluate(options: argparse.Namespace) -> int:
    recipe = _recipe(options)
    if options.plot and (options.plot.is_dir() or not options.plot.parent.is_dir()):
        raise UsageError(f"--plot {options.plot}: name a file in a folder that exists")
    failures = Failures()
    with Console(stderr=True).status("") as status, TemporaryDirectory(prefix="cbcdmon-") as folder:

        def note(text: str) -> None:
            status.update(Text(text))

        trial = _trial(options, Path(folder), note, failures.add)
        if options.learn and len(trial.cases) < FEWEST_CASES_TO_LEARN + options.tolerate:
            raise UsageError(f"--learn needs {FEWEST_CASES_TO_LEARN} cases more than it tolerates")
        with open_bench(trial, recipe, note, complain) as bench:
            if not (options.learn or options.compare):
                groups = by_cell(bench.scan())
            elif recipe.profile == "default":
                groups = by_cell(_learn_floor(bench, options))
            else:
                groups = _study(bench, options)
            reference_hours = bench.library.hours()
    if options.learn or options.compare:
        complain("these figures come from the cases that the thresholds were learned on")
    _print(groups, reference_hours, options)
    return failures.exit_status


def _recipe(options: argparse.Namespace) -> Recipe:
    if options.learn and not options.library:
        raise UsageError("--learn needs the --library that is to keep what it learns")
    if options.library:
        with Library.open(options.library) as library:
            recipe = library.recipe
    else:
        recipe = load_recipe(options.profile or "default")
    if recipe.profile == "default" and options.compare:
        raise UsageError("--compare is for the profiles multimodal and tree")
    return recipe


def _trial(
    options: argparse.Namespace,
    scratch: Path,
    note: Callable[[str], None],
    fail: Callable[[object], None],
) -> Trial:
    if len(options.footage) == 1 and (options.footage[0] / TRUTH).is_file():
        trial = Trial.load(options.footage[0])
        return trial.select(options.only or [case.cell for case in trial.cases], options.cases)
    wanted, cases = options.only or ["picture", "sound"], options.cases or DEFAULT_CASES
    plan = Plan(wanted, cases, options.minutes, options.seed, options.speech)
    if unknown := [name for name in wanted if not replace(plan, wanted=[name]).cells()]:
        raise UsageError(f"--only: there is no part or alteration called {unknown[0]!r}")
    if (
        options.keep
        and options.keep.exists()
        and (options.keep.is_file() or any(options.keep.iterdir()))
    ):
        raise UsageError(f"--keep {options.keep}: name a new or empty folder")
    files = {}
    for path in (file for named in options.footage for file in media_files(named)):
        try:
            MediaFile(path).close()
            files[path.resolve()] = path
        except InputError as error:
            fail(error)
    try:
        trial = render_trial(list(files.values()), options.keep or scratch, plan, note)
    except OSError as error:
        raise UsageError(f"cannot write the trial: {error}") from None
    rendered = {case.cell for case in trial.cases}
    for part in sorted({cell.split("/")[0] for cell in plan.cells() if cell not in rendered}):
        complain(f"the part `{part}` is left out: the footage has too little for it")
    return trial


def _learn_floor(bench: Bench, options: argparse.Namespace) -> list[Outcome]:
    bench.library.set_settings(b"")
    outcomes = bench.scan()
    floor = calibration.learn_floor(outcomes, options.tolerate)
    bench.library.set_settings(floor_settings(floor))
    _keep(options.library, bench.library.settings, {"least_score": floor})
    return bench.scan() if floor else outcomes


def _keep(folder: Path, settings: bytes, thresholds: Mapping[str, object]) -> None:
    with Library.open(folder) as library:
        library.set_settings(settings)
    complain(f"{folder} now has the thresholds {json.dumps(thresholds)}")


def _study(bench: Bench, options: argparse.Namespace) -> dict[str, list[Outcome]]:
    cases = bench.observe()
    profile = calibration.with_equalisation(Profile.from_bytes(bench.library.settings), cases)
    bench.note("learning thresholds")
    if options.learn:
        profile = calibration.with_thresholds(
            bench.library, profile, cases, tolerated=options.tolerate
        )
        _keep(options.library, profile.to_bytes(), asdict(profile.fusion_rule))
    if options.compare:
        return dict(compare(bench.library, profile, cases, options.tolerate))
    return by_cell([calibration.replay(bench.library, profile, case) for case in cases])


def _print(
    groups: dict[str, list[Outcome]], reference_hours: float, options: argparse.Namespace
) -> None:
    costs = Costs(
        options.cost_miss,
        options.cost_false_alarm,
        options.cost_no_false_alarm,
        options.target_rate,
    )
    rows = {name: summarise(outcomes, reference_hours, costs) for name, outcomes in groups.items()}
    if options.json:
        for name, figures in rows.items():
            print(json.dumps({"name": name, **asdict(figures)}))
    else:
        print(report.table(rows))
    if options.plot:
        try:
            options.plot.write_text(report.plot(groups), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"{options.plot}: {error.strerror}") from None
