"""The window formulas against a plain enumeration, with static and with symbolic sizes."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from torch_mlir_pooling.ops.axes import Adaptive, Sliding
from torch_mlir_pooling.ops.sizes import substitute, symbol

small = st.integers(1, 5)
sliding = st.builds(
    Sliding,
    st.integers(1, 14),
    small,
    small,
    small,
    st.integers(0, 5),
    st.integers(0, 5),
    st.booleans(),
)
adaptive = st.builds(Adaptive, st.integers(1, 20), st.integers(1, 20))


def enumerated(axis, output):
    first, count = axis.taps(output)
    positions = (first + n * axis.dilation for n in range(count))
    return [at for at in positions if axis.holds(output, at)]


@settings(max_examples=500)
@given(sliding)
def test_sliding_taps_and_divisors(axis):
    for output in range(axis.outputs):
        start = output * axis.stride - axis.pad_before
        taps = [start + n * axis.dilation for n in range(axis.kernel)]
        real = [at for at in taps if 0 <= at < axis.length]
        assert enumerated(axis, output) == real
        assert [
            at for at, is_real in (axis.tap(output, n) for n in range(axis.kernel)) if is_real
        ] == real
        assert real or axis.may_be_empty
        assert axis.counted(output, padding=False) == max(len(real), 1)
        assert axis.counted(output, padding=True) == max(
            sum(at < axis.length + axis.pad_after for at in taps), 1
        )


@settings(max_examples=300)
@given(sliding | adaptive)
def test_transposed_axis_lists_the_windows_that_hold_a_position(axis):
    assume(axis.outputs > 0)
    gathering = axis.transposed()
    for position in range(axis.length):
        holders = [o for o in range(axis.outputs) if position in enumerated(axis, o)]
        assert enumerated(gathering, position) == holders
        assert len(holders) <= gathering.most_taps


@settings(max_examples=300)
@given(sliding)
def test_symbolic_sizes_give_the_static_answers(axis):
    names = ("length", "kernel", "stride", "dilation", "pad_before", "pad_after")
    values = {name: getattr(axis, name) for name in names}
    symbolic = Sliding(*map(symbol, names), axis.ceil_mode)
    assert substitute(symbolic.outputs, values) == axis.outputs
    for output in range(axis.outputs):
        for padding in (False, True):
            assert substitute(symbolic.counted(output, padding), values) == axis.counted(
                output, padding
            )


def test_ceil_mode_drops_a_window_that_starts_past_the_input():
    assert Sliding(5, kernel=2, stride=2, pad_before=1, pad_after=1, ceil_mode=True).outputs == 3
    assert Sliding(5, kernel=6, stride=2, ceil_mode=True).outputs == 1
    assert Sliding(5, kernel=6, stride=2).outputs == 0
