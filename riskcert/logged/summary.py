"""A monitor and a scorecard of the same rows, which are shown, saved and merged together."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from riskcert.judging import Caveat, Kind
from riskcert.merging import merge
from riskcert.monitor import RiskMonitor
from riskcert.monitor.report import SET_ASIDE
from riskcert.scorecard import Scorecard
from riskcert.tables import File
from riskcert.tables.identity import Identity, overlap

_CHANGED = "Each repeats an id with another prediction; only an id's first is scored."


@dataclass(frozen=True, repr=False)
class Reports:
    """The monitor's report and the scorecard's, which print and are signed off as one."""

    parts: list[Any]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.parts))

    def _repr_html_(self) -> str:
        return "".join(part._repr_html_() for part in self.parts)

    def to_html(self, path: str | os.PathLike[str] | None = None, *, verdicts: Any = ()) -> str:
        """One self-contained page for sign-off, as `riskcert.pages.sign_off` makes it."""
        from riskcert.pages import sign_off

        return sign_off(*self.parts, path=path, verdicts=verdicts)


@dataclass(repr=False)
class Summary:
    """What `certify_log` returns. It prints as its report.

    Attributes
    ----------
    monitor : RiskMonitor or None
        The bounds on the loss; ``None`` if only a regressor's metrics were asked for.
    scorecard : Scorecard or None
        The metrics, if any were asked for.
    sources : list
        Digests of the files that were read, by which `merged` refuses rows in common.

    Examples
    --------
    >>> import pandas as pd
    >>> from riskcert import certify_log
    >>> days = [certify_log(pd.DataFrame({"loss": [0, 0, 1] * size})) for size in (100, 200)]
    >>> Summary.merged([day.to_dict() for day in days]).monitor.n
    900
    """

    monitor: RiskMonitor | None
    scorecard: Scorecard | None = None
    sources: list[Identity] = field(default_factory=list)

    @property
    def parts(self) -> list[Any]:
        """The monitor and the scorecard, as far as there are any."""
        return [part for part in (self.monitor, self.scorecard) if part is not None]

    def report(self) -> Reports:
        """Every certificate and interval, with what it covers.

        Returns
        -------
        Reports
            It prints as text, and ``to_html(path)`` writes the page for sign-off.
        """
        return Reports([part.report() for part in self.parts])

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def flush(self) -> None:
        """Write out any logs."""
        for part in self.parts:
            part.flush()

    def note(self, topic: str, sentence: str) -> None:
        """Add a sentence to the report: to the monitor's, or with no monitor to the scorecard's."""
        if self.monitor is not None and topic.startswith("!"):
            self.monitor.account.note(Caveat(Kind.LABELS, sentence, topic[1:]))
        else:
            self.parts[0].notes[topic] = sentence

    def set_aside(self, counts: Mapping[str, int]) -> None:
        """Report the rows of a log that were not scored, and tell the gates of those in doubt."""
        for name, count in counts.items():
            if self.monitor is not None:
                self.monitor.count(name, count)
            else:
                self.note(name, SET_ASIDE[name].format(count))
        if changed := counts.get("changed_predictions"):
            for part in self.parts:
                part.pending += changed
            if self.monitor is not None:
                self.monitor.advice["pending"] = _CHANGED

    def came_from(self, files: Sequence[File]) -> None:
        """Remember the files, once they have been read."""
        self.sources = [file.identity() for file in files]
        if twins := overlap([[source] for source in self.sources]):
            first, second = (files[at].name for at in twins)
            self.note(
                "!copies",
                f"{first} and {second} have the same content. If one is a copy of the other, its "
                "rows count twice and the bounds are too narrow; leave it out.",
            )
        if self.monitor is not None:
            self.monitor.runs |= {source.digest for source in self.sources}

    def to_dict(self) -> dict[str, Any]:
        """The whole state, for JSON.

        Returns
        -------
        dict
            The monitor's own ``to_dict()``, with the scorecard's under ``"scorecard"``; with no
            monitor, the scorecard's own.
        """
        saved: dict[str, Any] = self.parts[0].to_dict()
        if self.monitor is not None and self.scorecard is not None:
            saved["scorecard"] = self.scorecard.to_dict()
        return saved | {"sources": [source._asdict() for source in self.sources]}

    @classmethod
    def from_dict(cls, saved: Any) -> Self:
        """Read what a summary, a monitor or a scorecard saved. Their logs are left alone.

        Parameters
        ----------
        saved
            The result of any of their ``to_dict()``.

        Returns
        -------
        Summary
        """
        if isinstance(saved, Mapping) and saved.get("format") == "riskcert.scorecard":
            monitor, card = None, saved
        else:
            monitor, card = RiskMonitor.from_dict(saved, log=None), saved.get("scorecard")
        try:
            sources = [Identity.checked(source) for source in saved.get("sources", ())]
        except (TypeError, KeyError) as error:
            raise ValueError(f"The saved list of sources is damaged: {error!r}.") from error
        return cls(monitor, None if card is None else Scorecard.from_dict(card, log=None), sources)

    @classmethod
    def merged(cls, parts: Iterable["Summary | Mapping[str, Any]"]) -> Self:
        """One summary from several, as `riskcert.merge` makes one monitor or scorecard.

        Parameters
        ----------
        parts
            Summaries or their `to_dict`, with the same options and no row in common.

        Returns
        -------
        Summary
        """
        every = [part if isinstance(part, Summary) else cls.from_dict(part) for part in parts]
        if not every:
            raise ValueError("There is nothing to merge.")
        if twins := overlap([part.sources for part in every]):
            raise ValueError(
                f"Parts {twins[0] + 1} and {twins[1] + 1} have rows in common: they were made from "
                "the same file, or from a file before and after it grew."
            )
        for number, part in enumerate(every, 1):
            if list(map(type, part.parts)) != list(map(type, every[0].parts)):
                raise ValueError(
                    f"Parts 1 and {number} differ: one has a monitor or a scorecard that the other "
                    "lacks, so the result would not cover all their rows."
                )
        groups: list[Any] = [[part.monitor for part in every], [part.scorecard for part in every]]
        monitor, card = (None if group[0] is None else merge(group) for group in groups)
        return cls(monitor, card, [source for part in every for source in part.sources])
