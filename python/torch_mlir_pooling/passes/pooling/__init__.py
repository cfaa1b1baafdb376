"""Pooling: `recognition` reads an op for its frontend, and `widening` folds its neighbours in."""
