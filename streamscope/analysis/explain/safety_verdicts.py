"""Joins the verdicts of `check` to the gains: which syncs to remove, for how much, and which to keep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from streamscope.analysis.check.safety import GRAVEST_FIRST, UNPROVEN, Safety, SyncSite
from streamscope.analysis.explain.result import Diagnosis, Finding, JudgedSync, SafetyVerdict, SafetyVerdicts
from streamscope.analysis.explain.suspects import groups
from streamscope.analysis.explain.sync_evidence import SyncEvidence
from streamscope.analysis.replay.changes.change import NO_ROWS
from streamscope.analysis.replay.changes.remove import Remove
from streamscope.analysis.replay.model import Model
from streamscope.errors import Notice
from streamscope.trace.arrays import codes, has_role, ints, labels
from streamscope.trace.cuda_api import SYNC_ROLES, role_of
from streamscope.trace.sites import Frame, Place, Sites
from streamscope.trace.tables import Ints


class _Key(NamedTuple):
    role: str
    place: Place | None

    @classmethod
    def of(cls, api: str, frame: Frame | None) -> "_Key":
        return cls(role_of(api), frame and frame.place)


class _Syncs(NamedTuple):
    api: str
    frame: Frame | None
    label: str | None
    calls: Ints


def with_verdicts(
    found: Diagnosis, own: Model, models: Sequence[Model], safety: Safety, most: int
) -> Diagnosis:
    """`own` is the run that `found` describes. The `most` sites that block longest are replayed alone."""
    runs = [(model, _syncs(model, model.in_scope)) for model in models]
    own_syncs = next(syncs for model, syncs in runs if model is own)
    everywhere = {key: one for _, syncs in runs for key, one in syncs.items()} | own_syncs
    checked = defaultdict[_Key, list[SyncSite]](list)
    for site in safety.syncs:
        checked[_Key.of(site.api, site.frame)].append(site)

    def gain_ns(keys: Sequence[_Key]) -> int | None:
        if found.replayed_ns is None:
            return None
        changes = (
            (model, np.concatenate([NO_ROWS, *(syncs[key].calls for key in keys if key in syncs)]))
            for model, syncs in runs
        )
        return found.whole_ns - round(median(m.replay([Remove(calls=rows)]).time_ns for m, rows in changes))

    calls = {key: own_syncs[key].calls if key in own_syncs else NO_ROWS for key in everywhere}
    verdicts = {key: _verdict(one.frame, checked[key], safety) for key, one in everywhere.items()}
    verdicts |= _borne_out(checked, models)
    judged = {}
    for rank, key in enumerate(
        sorted(calls, key=lambda key: (-own.blocked_ns[calls[key]].sum(), -len(calls[key])))
    ):
        api, _, label, _ = everywhere[key]
        verdict, reason = verdicts[key]
        if verdict == "removable" and (safety.exit_status or not safety.complete):
            verdict, reason = "unknown", "the checked program was not seen to its end"
        site_gain = gain_ns([key]) if rank < most else None
        judged[key] = JudgedSync(label, api, len(calls[key]), verdict, reason, site_gain)
    removable = [key for key, sync in judged.items() if sync.verdict == "removable"]
    judgement = SafetyVerdicts(
        tuple(sorted(judged.values(), key=lambda sync: -(sync.gain_ns or 0))),
        gain_ns(removable) if removable else None,
        safety.cannot_see,
    )
    kept = [(calls[key], sync) for key, sync in judged.items() if sync.verdict == "keep"]
    return replace(
        found,
        safety=judgement,
        findings=tuple(_cautioned(finding, kept) for finding in found.findings),
        warnings=[*found.warnings, *_check_warnings(safety, judgement)],
    )


def _borne_out(
    checked: Mapping[_Key, Sequence[SyncSite]], models: Sequence[Model]
) -> dict[_Key, tuple[SafetyVerdict, str]]:
    """Verdicts for the syncs that a file of version 1 calls removable, from the whole of every run."""
    unproven = {key for key, sites in checked.items() if sites and all(s.reason == UNPROVEN for s in sites)}
    if not unproven:
        return {}
    runs = [(SyncEvidence(model.trace), _syncs(model, np.True_)) for model in models]
    last_call = {key: int(syncs[key].calls.max()) for _, syncs in runs for key in unproven & syncs.keys()}
    verdicts = dict[_Key, tuple[SafetyVerdict, str]]()
    # Later syncs come first, since one that has to stay may clear those before it.
    for key in sorted(last_call, key=lambda one: -last_call[one]):
        objections = (
            evidence.against(
                syncs[key].calls, np.concatenate([syncs[k].calls for k in unproven & syncs.keys()])
            )
            for evidence, syncs in runs
            if key in syncs
        )
        if objection := next(filter(None, objections), None):
            unproven.remove(key)
            verdicts[key] = "unknown", f"{objection}, and {UNPROVEN}"
        else:
            verdicts[key] = "removable", "no host buffer depended on it, and it orders only its own stream"
    return verdicts


def _syncs(model: Model, wanted: npt.NDArray[np.bool_] | np.bool_) -> dict[_Key, _Syncs]:
    """Sites are those that `check` shows, which --hide does not move."""
    calls, sites = model.trace.calls, model.trace.index(Sites, ())
    names, name, site = labels(calls, "name"), codes(calls, "name"), ints(calls, "site")
    rows = np.flatnonzero(has_role(model.trace, *SYNC_ROLES) & wanted)
    parts = defaultdict[_Key, list[_Syncs]](list)
    for alike in groups(rows, name[rows], site[rows]):
        api, frame = names[name[alike[0]]], sites.shown(int(site[alike[0]]))
        parts[_Key.of(api, frame)].append(_Syncs(api, frame, frame and sites.label(frame), alike))
    return {
        key: same[0]._replace(calls=np.concatenate([part.calls for part in same]))
        for key, same in parts.items()
    }


def _verdict(frame: Frame | None, checked: Sequence[SyncSite], safety: Safety) -> tuple[SafetyVerdict, str]:
    if frame is None:
        return "not_checked", "the trace has no call site for it"
    if checked:
        gravest = min(checked, key=lambda site: GRAVEST_FIRST.index(site.verdict))
        return gravest.verdict, gravest.reason
    for site in safety.syncs:
        if site.frame.label == frame.label and site.file != frame.file:
            return "not_checked", f"check ran that line of {site.file}, which may be another file"
    return "not_checked", "it never ran under check"


def _cautioned(finding: Finding, kept: Sequence[tuple[Ints, JudgedSync]]) -> Finding:
    reasons = [f"Keep it: it {sync.reason}." for calls, sync in kept if np.isin(calls, finding.calls).any()]
    return replace(finding, caution=" ".join(reasons)) if reasons else finding


def _check_warnings(safety: Safety, judgement: SafetyVerdicts) -> list[Notice]:
    warnings = [warning.at("check") for warning in safety.warnings]
    if not safety.complete:
        warnings.append(Notice("the check is incomplete, so a sync may protect more than it saw"))
    if safety.exit_status:
        warnings.append(
            Notice(f"the checked program ended with status {safety.exit_status}, perhaps before its time")
        )
    if safety.hazards:
        warnings.append(Notice("check found hazards with every sync in place", "fix those first"))
    if judgement.syncs and all(sync.verdict == "not_checked" for sync in judgement.syncs):
        warnings.append(
            Notice("none of these syncs ran under check", "check the same build that was recorded")
        )
    return warnings
