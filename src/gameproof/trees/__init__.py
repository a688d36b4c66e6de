"""Tree ensembles from any library, as arrays."""
