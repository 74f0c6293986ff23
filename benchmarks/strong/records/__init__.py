"""A simulated world in which a strong executor extracts a record from an order e-mail."""
