"""Files: tables, threat files and model files."""
