"""Threat files and model files."""
