// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose' %t
// RUN: torch-mlir-opt %t --torch-backend-to-linalg-on-tensors-backend-pipeline -o /dev/null

// A gradient is a gather too: each element looks for the windows that hold it.

// CHECK-LABEL: @average_gradient_divides_then_gathers(
// CHECK: outs(%{{.*}} : tensor<1x4x4xf32>)
// CHECK: arith.divf
// CHECK-NOT: "reduction"
// CHECK: outs(%{{.*}} : tensor<1x8x8xf32>)
func.func @average_gradient_divides_then_gathers(%dy: !torch.vtensor<[1,4,4],f32>, %x: !torch.vtensor<[1,8,8],f32>) -> !torch.vtensor<[1,8,8],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool2d_backward %dy, %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,4,4],f32>, !torch.vtensor<[1,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,8,8],f32>
  return %y : !torch.vtensor<[1,8,8],f32>
}

// CHECK-LABEL: @max_gradient_measures_the_reach_of_its_indices(
// CHECK: ["parallel", "reduction", "reduction"]
// CHECK: ["parallel", "parallel", "parallel"]
// CHECK-SAME: outs(%{{.*}} : tensor<1x8x8xf32>)
// CHECK: arith.cmpi eq
func.func @max_gradient_measures_the_reach_of_its_indices(%dy: !torch.vtensor<[1,3,3],f32>, %x: !torch.vtensor<[1,8,8],f32>, %indices: !torch.vtensor<[1,3,3],si64>) -> !torch.vtensor<[1,8,8],f32> {
  %y = torch.operator "torch.aten.adaptive_max_pool2d_backward"(%dy, %x, %indices) : (!torch.vtensor<[1,3,3],f32>, !torch.vtensor<[1,8,8],f32>, !torch.vtensor<[1,3,3],si64>) -> (!torch.vtensor<[1,8,8],f32>)
  return %y : !torch.vtensor<[1,8,8],f32>
}
