"""The pass: it reads Torch-dialect IR for the frontends, and puts the emitted code in its place.

`lowering` is the pass, and `pattern` is its rewrite pattern. The pattern matches through
`recognition`, widens the match through `permutes` and `dequantization`, and reaches the emitters
through `bridge`.
"""
