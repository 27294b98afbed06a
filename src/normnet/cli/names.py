"""The column that each option names, as the file spells it."""

from typing import NamedTuple, Self

from normnet.cli.files import Sheet
from normnet.cli.options import Roles
from normnet.cli.roles import PER_ROW
from normnet.cli.survival import Event


class Names(NamedTuple):
    target: str
    inputs: list[str]  # with the strata
    strata: list[str]
    group: str | None
    time: str | None
    event: Event | None
    per_row: dict[str, str]  # by role, such as "exposure"
    directions: dict[str, int]  # as `monotonic_cst` takes them
    labels: set[str | None]  # the columns that are categories, whatever their cells look like

    @classmethod
    def find(cls, sheet: Sheet, roles: Roles) -> Self:
        """Raise `ValueError` if a column is absent, or has roles that clash."""
        target, group = sheet.find(roles.target), sheet.find(roles.group) if roles.group else None
        time = None if roles.time in (None, "none") else sheet.find(str(roles.time))
        event = None if roles.event is None else Event.find(sheet, roles.event)
        per_row = {role: sheet.find(name) for role in PER_ROW if (name := getattr(roles, role)) is not None}
        per_row |= {"event": event.name} if event else {}
        for role, name in [*per_row.items(), ("group", group), ("time", time)]:
            if name == target:
                raise ValueError(f"the target {target!r} cannot also be the {role}")
        strata, dropped = sheet.find_all(roles.strata), sheet.find_all(roles.drop)
        if clash := {target, *per_row.values()}.intersection(strata):
            raise ValueError(f"--strata names {min(clash)!r}, which has another role")
        if target in dropped:
            raise ValueError(f"the target {target!r} cannot also be dropped")
        if roles.group_pattern is not None and group is None:
            raise ValueError("--group-pattern needs --group")
        others = {target, *dropped, group, *per_row.values()}.difference(strata)
        inputs = [name for name in sheet.names if name not in others]
        if len(inputs) == len(strata):
            raise ValueError(f"it has no column to predict {target!r} from")
        signs = _directions(sheet, roles, set(inputs).difference(strata))
        for coded in (*signs, *per_row.values(), time, group, target if roles.task == "regression" else None):
            sheet.value_labels.pop(coded or "", None)  # these are read by their codes
        labels = {*sheet.find_all(roles.categories), group, *strata}
        labels |= {target} if roles.task == "classification" else set()
        return cls(target, inputs, strata, group, time, event, per_row, signs, labels)

    @property
    def needed(self) -> list[str]:
        """Every column that has a role."""
        named = [self.target, *self.inputs, *self.per_row.values(), self.group, self.time]
        return list(dict.fromkeys(filter(None, named)))


def _directions(sheet: Sheet, roles: Roles, inputs: set[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for flag, sign, given in (("--increasing", 1, roles.increasing), ("--decreasing", -1, roles.decreasing)):
        for name in sheet.find_all(given):
            if name not in inputs:
                raise ValueError(f"{flag} names {name!r}, which is dropped or has another role than an input")
            if found.setdefault(name, sign) != sign:
                raise ValueError(f"{name!r} cannot be both --increasing and --decreasing")
    return found
