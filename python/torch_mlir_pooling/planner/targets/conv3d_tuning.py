"""The constants of the pass `decompose-conv3d`."""

# The output channels that a matmul treats as one vector.
FEATURE_BLOCK = 16
# Each matmul is compiled apart, so a kernel with more depth taps than this gets a single one.
MOST_MATMULS = 7
# IREE's matmul runs at half its speed unless the rows have a multiple of this many elements.
ROW_MULTIPLE = 8
# The taps of a depthwise kernel that one op adds up. More would be slow to compile.
MOST_WRITTEN_TAPS = 64
