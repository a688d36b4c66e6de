"""Fitted classifiers of any library, and what is known of how they decide."""
