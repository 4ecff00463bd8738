"""``riskcert merge``: one report and gate from the saved files of several workers or runs."""

import re
from argparse import Namespace

import orjson

from riskcert.cli.outcome import check_outputs, conclude
from riskcert.judging.caveats import GROUPS
from riskcert.logged import Summary
from riskcert.tables import File, find_files


def _load(file: File) -> Summary:
    try:
        with file.open() as stream:
            saved = orjson.loads(stream.read())
        # A merge keeps no history, which is nearly all of a saved monitor.
        match saved:
            case {"format": "riskcert.monitor", "history": dict(past)}:
                saved["history"] = {name: [] for name in past}
        return Summary.from_dict(saved)
    except orjson.JSONDecodeError as error:
        raise ValueError(
            f"{file.name} is not JSON ({error}). Merge what --save wrote, or the to_dict() of "
            "monitors and scorecards."
        ) from error
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from error


def _merged(parts: dict[str, Summary]) -> Summary:
    """A refusal names the files, and not their places."""
    names = list(parts)
    first = parts[names[0]]
    if len(parts) == 1 and any(caveat.subject == GROUPS for caveat in first.account.caveats):
        return first  # it cannot be merged, but it can be gated

    def named(found: re.Match[str]) -> str:
        return " and ".join(names[int(number) - 1] for number in found.groups() if number)

    try:
        return Summary.merged(parts.values())
    except ValueError as error:
        raise ValueError(re.sub(r"^Parts? (\d+)(?: and (\d+))?", named, str(error))) from error


def main(args: Namespace) -> int:
    check_outputs(args)
    parts = {file.name: _load(file) for file in find_files(args.files)}
    monitors = {name: part for name, part in parts.items() if part.scorecard is None}
    cards = {name: part for name, part in parts.items() if part.monitor is None}
    if not (monitors and cards and len(monitors) + len(cards) == len(parts)):
        return conclude(_merged(parts), args)
    # Workers may save their monitors and their scorecards apart.
    if len(monitors) != len(cards):
        raise ValueError(
            f"There are {len(monitors):,} monitor(s) but {len(cards):,} scorecard(s), so they "
            "cannot cover the same rows. Merge each kind on its own."
        )
    first, second = _merged(monitors), _merged(cards)
    return conclude(Summary(first.monitor, second.scorecard, first.sources + second.sources), args)
