"""Tree ensembles from any library, and the exact search for a way past them."""
