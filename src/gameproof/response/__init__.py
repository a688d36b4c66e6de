"""The cheapest way to acceptance."""

from gameproof.response.search import Response, best_response

__all__ = ["Response", "best_response"]
