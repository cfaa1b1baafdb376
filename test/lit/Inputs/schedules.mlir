// Schedules made of upstream transform ops alone. They tile the channels, the depth and the width
// of 5-D tensors. test/unit/test_linalg_tiling.py runs what they produce.
module attributes {transform.with_named_sequence} {
  // Tiles every generic by itself.
  transform.named_sequence @tile(%root: !transform.any_op {transform.readonly}) {
    %generics = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:3 = transform.structured.tile_using_for %generics tile_sizes [0, 1, 2, 0, 3]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }

  // Tiles the generic that a function returns, and computes its producers inside the same loops.
  transform.named_sequence @tile_and_fuse(%root: !transform.any_op {transform.readonly}) {
    %returns = transform.structured.match ops{["func.return"]} in %root : (!transform.any_op) -> !transform.any_op
    %last = transform.get_producer_of_operand %returns[0] : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:3 = transform.structured.fuse %last tile_sizes [0, 1, 2, 0, 3] {apply_cleanup}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
