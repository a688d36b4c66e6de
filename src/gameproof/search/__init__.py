"""The cheapest way to acceptance."""
