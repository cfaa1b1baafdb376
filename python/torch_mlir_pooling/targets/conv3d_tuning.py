"""The constants of the pass `decompose-conv3d`."""

# The output channels that a matmul treats as one vector.
FEATURE_BLOCK = 16
# Each matmul is compiled apart, so a kernel with more depth taps than this gets a single one.
MOST_MATMULS = 7
