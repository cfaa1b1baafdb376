// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose' %t
// RUN: torch-mlir-opt %t --torch-backend-to-linalg-on-tensors-backend-pipeline -o /dev/null

// Adaptive windows that are all alike are sliding ones. Uneven ones have no affine form.

// CHECK-LABEL: @even_3d(
// CHECK-NOT: tensor.pad
// CHECK: %[[SUMS:.*]] = linalg.generic
// CHECK-SAME: -> (d0, d1, d2 * 2 + d5, d3 * 3 + d6, d4 * 4 + d7)>
// CHECK-SAME: -> (d5, d6, d7)>
// CHECK-SAME: -> (d0, d1, d2, d3, d4)>
// CHECK: arith.addf
// CHECK: linalg.generic
// CHECK-SAME: ins(%[[SUMS]] : tensor<1x2x2x2x2xf32>)
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32, %{{.*}}: f32):
// CHECK: %[[DIVISOR:.*]] = arith.constant 2.400000e+01 : f32
// CHECK: arith.divf %[[SUM]], %[[DIVISOR]]
func.func @even_3d(%x: !torch.vtensor<[1,2,4,6,8],f32>) -> !torch.vtensor<[1,2,2,2,2],f32> {
  %int2 = torch.constant.int 2
  %size = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten._adaptive_avg_pool3d %x, %size : !torch.vtensor<[1,2,4,6,8],f32>, !torch.list<int> -> !torch.vtensor<[1,2,2,2,2],f32>
  return %y : !torch.vtensor<[1,2,2,2,2],f32>
}

// CHECK-LABEL: @global_3d(
// CHECK: %[[SUMS:.*]] = linalg.generic
// CHECK-SAME: -> (d0, d1, d5, d6, d7)>
// CHECK-SAME: -> (d0, d1, d2, d3, d4)>
// CHECK: arith.addf
// CHECK: linalg.generic
// CHECK-SAME: ins(%[[SUMS]] : tensor<1x2x1x1x1xf32>)
// CHECK: %[[DIVISOR:.*]] = arith.constant 9.800000e+01 : f32
// CHECK: arith.divf %{{.*}}, %[[DIVISOR]]
func.func @global_3d(%x: !torch.vtensor<[1,2,2,7,7],f32>) -> !torch.vtensor<[1,2,1,1,1],f32> {
  %int1 = torch.constant.int 1
  %size = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten._adaptive_avg_pool3d %x, %size : !torch.vtensor<[1,2,2,7,7],f32>, !torch.list<int> -> !torch.vtensor<[1,2,1,1,1],f32>
  return %y : !torch.vtensor<[1,2,1,1,1],f32>
}

// The outer axes are gathered first, as whole rows.
// CHECK-LABEL: @uneven_3d(
// CHECK-NOT: tensor.pad
// CHECK: %[[ROWS:.*]] = linalg.generic
// CHECK-SAME: outs(%{{.*}} : tensor<1x2x2x3x9xf32>)
// CHECK: tensor.extract
// CHECK: arith.addf
// CHECK: linalg.generic
// CHECK-SAME: outs(%{{.*}} : tensor<1x2x2x3x4xf32>)
// CHECK: tensor.extract %[[ROWS]]
// CHECK: %[[DIVISOR:.*]] = arith.sitofp
// CHECK: arith.divf %{{.*}}, %[[DIVISOR]]
func.func @uneven_3d(%x: !torch.vtensor<[1,2,5,7,9],f32>) -> !torch.vtensor<[1,2,2,3,4],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int4 = torch.constant.int 4
  %size = torch.prim.ListConstruct %int2, %int3, %int4 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten._adaptive_avg_pool3d %x, %size : !torch.vtensor<[1,2,5,7,9],f32>, !torch.list<int> -> !torch.vtensor<[1,2,2,3,4],f32>
  return %y : !torch.vtensor<[1,2,2,3,4],f32>
}

// CHECK-LABEL: @even_adaptive(
// CHECK: -> (d0, d1, d2 * 4 + d4, d3 * 2 + d5)>
// CHECK: arith.constant 8.000000e+00 : f32
func.func @even_adaptive(%x: !torch.vtensor<[1,2,8,6],f32>) -> !torch.vtensor<[1,2,2,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %size = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten._adaptive_avg_pool2d %x, %size : !torch.vtensor<[1,2,8,6],f32>, !torch.list<int> -> !torch.vtensor<[1,2,2,3],f32>
  return %y : !torch.vtensor<[1,2,2,3],f32>
}

// CHECK-LABEL: @global_max_is_a_reduction(
// CHECK-NOT: tensor.pad
// CHECK: -> (d0, d1, d4, d5)>
// CHECK-SAME: ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]
func.func @global_max_is_a_reduction(%x: !torch.vtensor<[2,3,?,7],f32>) -> !torch.vtensor<[2,3,1,1],f32> {
  %int1 = torch.constant.int 1
  %size = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y, %where = torch.aten.adaptive_max_pool2d %x, %size : !torch.vtensor<[2,3,?,7],f32>, !torch.list<int> -> !torch.vtensor<[2,3,1,1],f32>, !torch.vtensor<[2,3,1,1],si64>
  return %y : !torch.vtensor<[2,3,1,1],f32>
}

// CHECK-LABEL: @run_time_length_takes_loops(
// CHECK: linalg.generic
// CHECK-SAME: ["parallel", "parallel"]
// CHECK: scf.for
// CHECK: tensor.extract
func.func @run_time_length_takes_loops(%x: !torch.vtensor<[2,?],f32>) -> !torch.vtensor<[2,3],f32> {
  %int3 = torch.constant.int 3
  %size = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool1d %x, %size : !torch.vtensor<[2,?],f32>, !torch.list<int> -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}
