"""The kinds of evidence that `train` offers. Each loads when it is first asked for."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from shapeprior.errors import InputError

if TYPE_CHECKING:
    from shapeprior.evidence.evidence import Evidence

EVIDENCE_KINDS = {
    "learned": "shapeprior.evidence.learned:LearnedEvidence",
    "gaussian": "shapeprior.evidence.gaussian:Gaussian",
    "entropy": "shapeprior.evidence.entropy:ParzenEntropy",
    "chan-vese": "shapeprior.evidence.chan_vese:ChanVese",
    "binary-mean": "shapeprior.evidence.binary_mean:BinaryMean",
}


def evidence_kind(name: str) -> type[Evidence]:
    if name not in EVIDENCE_KINDS:
        raise InputError(f"there is no evidence '{name}'; choose from {', '.join(EVIDENCE_KINDS)}")
    return resolve_name(EVIDENCE_KINDS[name])
