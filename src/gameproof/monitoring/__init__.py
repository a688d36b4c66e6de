"""After launch: see gaming in unlabelled rows, estimate it, and play the rounds of retraining."""
