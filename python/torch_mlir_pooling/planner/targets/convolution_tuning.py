"""The limits and preferences of the convolution planners."""

# The kernel.

# A box has at most so many positions, and is smaller if its staged source would outgrow this.
BOX_POSITIONS = 256
BOX_BYTES = 192 * 1024
# Stands in for a length that only run time knows.
TYPICAL_LENGTH = 56
# A tile has a pointer for each position, and no more pointers than this fit the registers.
TILE_POSITIONS = 8
TILE_VECTORS = 4
# So many independent sums hide the latency of a multiply-add.
BUSY_SUMS = 8
# The weights that all the tiles of a box read in turn should fit the second-level cache easily.
PASS_BYTES = 128 * 1024
# Costs are in multiply-adds of a vector. A workgroup should do at least so many, and so many times
# what it takes to stage its first box.
SHARE_COST = 2**16
SHARE_STAGINGS = 16
# What staging costs for each vector, and for each row, which starts with a miss of the cache.
STAGED_VECTOR_COST = 6
STAGED_ROW_COST = 200
# What finishing a vector of sums costs.
FINISHING_COST = 8
# A loop of up to so many steps is straight code.
UNROLLED_STEPS = 7
# With fewer channels, a pool or a pointwise op is faster along the rows.
FEWEST_CARRIED_CHANNELS = 8
# A product with a smaller matrix is left to IREE, which can fuse it with its neighbours.
SMALLEST_MATRIX = 4096

# The portable form.

# The output channels that a matmul treats as one vector.
FEATURE_BLOCK = 16
# Each matmul is compiled apart, so a kernel with more depth taps than this gets a single one.
MOST_MATMULS = 7
# IREE's matmul runs at half its speed unless the rows have a multiple of this many elements.
ROW_MULTIPLE = 8
# The taps of a depthwise kernel that one op adds up. More would be slow to compile.
MOST_WRITTEN_TAPS = 64
