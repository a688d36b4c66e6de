"""Who games a decision and at what price: costs, formulas, followers and the threat file."""
