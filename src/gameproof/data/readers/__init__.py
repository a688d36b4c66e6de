"""Read tables and mail as typed data frames, and write predictions."""
