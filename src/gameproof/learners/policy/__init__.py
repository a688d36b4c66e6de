"""A decision within limits: accept, ask for proof, or reject."""

from gameproof.learners.policy.policy import Policy

__all__ = ["Policy"]
