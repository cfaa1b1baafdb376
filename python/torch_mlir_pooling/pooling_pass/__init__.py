"""The pass: it reads Torch-dialect IR for the frontends, and puts linalg in its place."""
