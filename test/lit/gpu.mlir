// RUN: %lower=target=gpu %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose|tensor.pad' %t

// For a GPU each result gathers its own taps, so that there is one launch and no padded copy.

// CHECK-LABEL: @average_3d(
// CHECK: %[[X:.*]] = tensor.reshape
// CHECK: linalg.generic
// CHECK-SAME: ["parallel", "parallel", "parallel", "parallel", "parallel"]} outs(%{{.*}} : tensor<1x2x4x4x4xf32>)
// CHECK-COUNT-27: tensor.extract %[[X]]
// CHECK-NOT: tensor.extract
// CHECK: %[[DIVISOR:.*]] = arith.sitofp
// CHECK: arith.divf %{{.*}}, %[[DIVISOR]]
func.func @average_3d(%x: !torch.vtensor<[1,2,8,8,8],f32>) -> !torch.vtensor<[1,2,4,4,4],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.avg_pool3d %x, %kernel, %stride, %padding, %false, %false, %none : !torch.vtensor<[1,2,8,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,4,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4,4],f32>
}

// CHECK-LABEL: @a_long_window_takes_loops(
// CHECK: linalg.generic
// CHECK-SAME: ["parallel", "parallel"]
// CHECK: scf.for
// CHECK: %[[TAP:.*]] = tensor.extract
// CHECK: arith.maximumf %{{.*}}, %[[TAP]]
func.func @a_long_window_takes_loops(%x: !torch.vtensor<[4,200],f32>) -> !torch.vtensor<[4,200],f32> {
  %int101 = torch.constant.int 101
  %kernel = torch.prim.ListConstruct %int101 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %int50 = torch.constant.int 50
  %padding = torch.prim.ListConstruct %int50 : (!torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool1d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[4,200],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[4,200],f32>
  return %y : !torch.vtensor<[4,200],f32>
}
