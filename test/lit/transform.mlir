// RUN: %lower %s | torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline > %t
// RUN: python %S/Inputs/apply_schedule.py tile < %t | FileCheck %s --check-prefix=TILE
// RUN: python %S/Inputs/apply_schedule.py tile_and_fuse < %t | FileCheck %s --check-prefix=FUSE

// Upstream transform ops tile the default IR, and fuse a tanh that comes before it.

// A tile of 2x4x3 sums reads the 5x9x7 elements that its windows cover.
// TILE-LABEL: @window(
// TILE: %[[PADDED:.*]] = tensor.pad
// TILE-COUNT-3: scf.for
// TILE: %[[READ:.*]] = tensor.extract_slice %[[PADDED]]{{.*}} to tensor<1x1x5x9x7xf32>
// TILE: -> (d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 * 2 + d7)>
// TILE-SAME: ins(%[[READ]], %{{.*}}) outs(%{{.*}} : tensor<1x1x2x4x3xf32>)

// The tanh, the pad, the sum and the divisor all end up in one nest of loops.
// FUSE-LABEL: @window(
// FUSE-NOT: linalg.generic
// FUSE-COUNT-3: scf.for
// FUSE: %[[ACTIVE:.*]] = linalg.generic
// FUSE: math.tanh
// FUSE: tensor.pad %[[ACTIVE]]
// FUSE: to tensor<1x1x5x9x7xf32>
// FUSE: %[[SUMS:.*]] = linalg.generic
// FUSE: arith.addf
// FUSE: %[[MEANS:.*]] = linalg.generic {{.*}} ins(%[[SUMS]] : tensor<1x1x2x4x3xf32>)
// FUSE: arith.divf
// FUSE: tensor.insert_slice %[[MEANS]]
func.func @window(%x: !torch.vtensor<[1,2,8,8,12],f32>) -> !torch.vtensor<[1,2,4,4,6],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %padding = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %none = torch.constant.none
  %active = torch.aten.tanh %x : !torch.vtensor<[1,2,8,8,12],f32> -> !torch.vtensor<[1,2,8,8,12],f32>
  %y = torch.aten.avg_pool3d %active, %kernel, %stride, %padding, %false, %false, %none : !torch.vtensor<[1,2,8,8,12],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,4,4,6],f32>
  return %y : !torch.vtensor<[1,2,4,4,6],f32>
}

// TILE-LABEL: @shifts(
// TILE: tensor.pad
// TILE-COUNT-3: scf.for
// TILE: ins(%{{.*}} : tensor<1x1x2x24x3xf32>, tensor<1x1x2x24x3xf32>, tensor<1x1x2x24x3xf32>)
// TILE-COUNT-2: arith.maximumf

// Each tap's slice gets a tile of the tanh of its own.
// FUSE-LABEL: @shifts(
// FUSE-NOT: linalg.generic
// FUSE-COUNT-3: scf.for
// FUSE-COUNT-3: math.tanh
// FUSE: %[[MAXIMA:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<1x1x2x24x3xf32>)
// FUSE-COUNT-2: arith.maximumf
// FUSE: tensor.insert_slice %[[MAXIMA]]
func.func @shifts(%x: !torch.vtensor<[1,8,8,24,24],f32>) -> !torch.vtensor<[1,8,8,24,24],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %padding = torch.prim.ListConstruct %int1, %int0, %int0 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %active = torch.aten.tanh %x : !torch.vtensor<[1,8,8,24,24],f32> -> !torch.vtensor<[1,8,8,24,24],f32>
  %y = torch.aten.max_pool3d %active, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,8,8,24,24],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,8,8,24,24],f32>
  return %y : !torch.vtensor<[1,8,8,24,24],f32>
}
