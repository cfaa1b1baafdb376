"""The limits and preferences of the linalg planner. docs/linalg.md has the reasons for them."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class LinalgTuning:
    """The defaults suit a CPU, and were measured on IREE."""

    # Whether a forward sliding window must show every access in an indexing map or a slice. If it
    # need not, a short one gathers its taps, which saves the padded copy.
    structured: bool = True
    # Whether vectors run along the innermost dimension, rather than one thread to each result.
    vectorises_rows: bool = True
    # Whether a long reduction with few results must first be shared out among many threads.
    spreads_reductions: bool = False
    # Whether the backend may read a subnormal float as zero, so that a max must compare bits.
    flushes_subnormals: bool = False

    # A pooling that reads at most this many taps in all takes less time than its launch does, so
    # no form beats the plainest.
    small_job: int = 2**14
    # Up to this many taps, unrolling wins even where it gives scalar code.
    tiny_window: int = 4
    # Up to this many taps, one pass over the input beats two passes and a temporary tensor.
    few_taps: int = 9
    # The most taps of a window, or of one step of it, that are worth unrolling.
    short_window: int = 32
    # An axis that has no short factors is unrolled whole up to here. No generic unrolls more.
    unroll_limit: int = 128
    # A window of more taps than this is not factored, which bounds the size of the IR.
    longest_factored_window: int = 4096
    # A padded copy may always be this much longer than the input, however short that is.
    harmless_padding: int = 4096
    # Sorting a scatter's indices costs about as much as a look at this many sources by each result.
    widest_search: int = 256
    # Where a reduction is spread, an axis longer than this is reduced in blocks first.
    longest_serial_axis: int = 256

    # The backend has vector code for `window` over this many axes.
    vectorised_window_rank: int = 2
    # That code loses to reducing one axis at a time once more windows than this share an input.
    most_shared_reads: int = 4
    # The backend reduces a run of elements quickly only if its length is a multiple of this.
    reduction_lanes: int = 8
    # A row shorter than this, or folded onto itself fewer times, does not repay a step of its own.
    shortest_step: int = 4

    # The float sum of a window of more taps than this would lose accuracy as one chain of adds.
    longest_plain_sum: int = 4096
    # In such a window, a step of more taps than this carries a compensation term.
    longest_plain_step: int = 1024


CPU = LinalgTuning()
GPU = LinalgTuning(structured=False, vectorises_rows=False, spreads_reductions=True)
IREE_CPU = replace(CPU, flushes_subnormals=True)
IREE_GPU = replace(GPU, flushes_subnormals=True)
