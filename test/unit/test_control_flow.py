"""Branches, loops and scatters that IREE gets wrong without barriers, in IR for either target."""

import numpy as np
import pytest
from onnx_cases import model_of, noise

from e2e.fuzz import control_flow
from torch_mlir_pooling.onnx import import_and_lower


def branch(name, on, if_positive, otherwise):
    return f"""{name}_sum = ReduceSum<keepdims=0>({on})  {name}_if = Greater({name}_sum, zero)
        {name} = If({name}_if) <then_branch = t () => (float[?] {name}_a) {{
            {name}_a = {if_positive} }}, else_branch = e () => (float[?] {name}_b) {{
            {name}_b = {otherwise} }}>"""


# These would take over the buffer of `r`, if it had been freed.
READ_AGAIN = f"""d = Exp(b)  {branch("g", "d", "Sin(d)", "Cos(d)")}
    h = Tanh(g)  {branch("k", "h", "Sin(h)", "Cos(h)")}  y = Add(k, r)"""
BODIES = {
    "branch": f"r = Abs(x)  {branch('b', 'x', 'Identity(r)', 'Neg(r)')}  {READ_AGAIN}",
    "loop": f"""r = Abs(x)  s = ReduceSum<keepdims=0>(x)  c = Less(s, zero)  n = Cast<to=7>(c)
        b = Loop(n, "", r) <body = f (int64 i, bool go, float[N] v) => (bool more, float[N] w) {{
            more = Identity(go)  w = Neg(v) }}>  {READ_AGAIN}""",
    "scatters": """like = Shape(x)  zeros = ConstantOfShape(like)  c = Greater(x, zero)
        i = Cast<to=7>(c)  a = ScatterElements<reduction="add">(zeros, i, x)  n = Not(c)
        j = Cast<to=7>(n)  b = ScatterElements<reduction="add">(zeros, j, x)  y = Sub(a, b)""",
}


@pytest.mark.parametrize("target", ["cpu", "iree-cpu"])
@pytest.mark.parametrize(("body", "dynamic"), [("branch", []), ("loop", []), ("scatters", [0])])
def test_a_tensor_that_is_still_read_keeps_its_buffer(body, dynamic, target):
    x = np.ceil(abs(noise(900)))
    control_flow.check(model_of(BODIES[body], x, dynamic=dynamic, zero=np.float32(0)), x, target)


@pytest.mark.parametrize(("seed", "target"), [(2, "iree-cpu"), (8, "iree-cpu"), (8, "cpu")])
def test_drawn_branches_and_loops(seed, target):
    control_flow.check(*control_flow.drawn(seed), target)


def test_a_portable_loop_whose_last_state_is_never_read():
    layer = 'y = GRU<hidden_size=4, direction="bidirectional">(x, w, r, , lengths)'
    constants = {"w": noise(2, 12, 3), "r": noise(2, 12, 4), "lengths": np.int32([5, 2, 3])}
    x = noise(5, 3, 3)
    control_flow.check(model_of(layer, x, dynamic=[0, 1], **constants), x, "cpu")


UNPOOLING = """p, i = MaxPool<kernel_shape=[2], strides=[2]>(x)
    u = MaxUnpool<kernel_shape=[2], strides=[2]>(p, i)"""


def test_a_portable_pool_gets_barriers_only_beside_a_branch():
    x, zero = noise(2, 3, 8), np.float32(0)
    alone = model_of(f"{UNPOOLING}  y = Neg(u)", x, dynamic=[0, 2])
    assert "ml_program" not in str(import_and_lower(alone))
    body = f"{UNPOOLING}  {branch('y', 'x', 'Sin(u)', 'Neg(u)')}".replace("[?]", "[?, 3, ?]")
    control_flow.check(model_of(body, x, dynamic=[0, 2], zero=zero), x, "cpu")
