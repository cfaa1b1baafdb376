"""What runs the steps for a user: `compile` and the two commands."""
