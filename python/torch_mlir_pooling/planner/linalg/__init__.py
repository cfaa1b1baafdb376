"""Plans for the linalg emitters."""
