"""Models, benchmarks and long sweeps. Each command runs as `python -m e2e.NAME`."""
