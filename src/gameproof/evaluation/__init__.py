"""Measure what gaming does to a model, and compare models."""

from gameproof.evaluation.auditing import audit, scorer
from gameproof.evaluation.comparing import Comparison, compare
from gameproof.evaluation.result import Audit

__all__ = ["Audit", "Comparison", "audit", "compare", "scorer"]
