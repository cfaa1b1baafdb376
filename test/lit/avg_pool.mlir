// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose|tensor.extract |scf[.]|_shape|reshape' %t
// RUN: torch-mlir-opt %t --torch-backend-to-linalg-on-tensors-backend-pipeline -o /dev/null

// A small average is a pad, one generic that sums through explicit maps, and then the divisor.

// With count_include_pad=false the divisor is the product of the real taps on each axis.
// CHECK-LABEL: @real_taps_3d(
// CHECK: %[[ZERO:.*]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[PADDED:.*]] = tensor.pad %{{.*}} low[0, 0, 1, 1, 1] high[0, 0, 0, 1, 0]
// CHECK: tensor.yield %[[ZERO]]
// CHECK: %[[SUMS:.*]] = linalg.generic
// CHECK-SAME: -> (d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 * 2 + d7)>
// CHECK-SAME: -> (d5, d6, d7)>
// CHECK-SAME: -> (d0, d1, d2, d3, d4)>
// CHECK-SAME: "parallel", "reduction", "reduction", "reduction"]
// CHECK-SAME: ins(%[[PADDED]], %{{.*}} : tensor<1x2x9x9x7xf32>, tensor<3x3x3xf32>)
// CHECK-NEXT: ^bb0(%[[TAP:.*]]: f32, %{{.*}}: f32, %[[SO_FAR:.*]]: f32):
// CHECK-NEXT: %[[GROWN:.*]] = arith.addf %[[SO_FAR]], %[[TAP]]
// CHECK-NEXT: linalg.yield %[[GROWN]]
// CHECK: linalg.generic
// CHECK-SAME: ins(%[[SUMS]] : tensor<1x2x4x4x3xf32>)
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32, %{{.*}}: f32):
// CHECK: %[[DEPTH:.*]] = arith.subi
// CHECK: %[[STOP:.*]] = arith.minsi
// CHECK: %[[FIRST:.*]] = arith.maxsi
// CHECK: %[[HEIGHT:.*]] = arith.subi %[[STOP]], %[[FIRST]]
// CHECK: %[[AREA:.*]] = arith.muli %[[DEPTH]], %[[HEIGHT]]
// CHECK: %[[WIDTH:.*]] = arith.subi
// CHECK: %[[TAPS:.*]] = arith.muli %[[AREA]], %[[WIDTH]]
// CHECK: %[[COUNT:.*]] = arith.index_cast %[[TAPS]]
// CHECK: %[[DIVISOR:.*]] = arith.sitofp %[[COUNT]]
// CHECK: arith.divf %[[SUM]], %[[DIVISOR]]
func.func @real_taps_3d(%x: !torch.vtensor<[1,2,8,7,6],f32>) -> !torch.vtensor<[1,2,4,4,3],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.avg_pool3d %x, %kernel, %stride, %padding, %false, %false, %none : !torch.vtensor<[1,2,8,7,6],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,4,4,3],f32>
  return %y : !torch.vtensor<[1,2,4,4,3],f32>
}

// CHECK-LABEL: @average_3d(
// CHECK: %[[ZERO:.*]] = arith.constant 0.000000e+00 : f32
// CHECK: tensor.pad %{{.*}} low[0, 0, 0, 1, 1] high[0, 0, 0, 0, 1]
// CHECK: tensor.yield %[[ZERO]]
// CHECK: linalg.generic
// CHECK-SAME: -> (d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 + d7)>
// CHECK-SAME: -> (d5, d6, d7)>
// CHECK-SAME: -> (d0, d1, d2, d3, d4)>
// CHECK-SAME: outs(%{{.*}} : tensor<1x2x3x4x8xf32>)
// CHECK: arith.addf
// CHECK: %[[DIVISOR:.*]] = arith.constant 1.800000e+01 : f32
// CHECK: arith.divf %{{.*}}, %[[DIVISOR]]
func.func @average_3d(%x: !torch.vtensor<[1,2,6,8,8],f32>) -> !torch.vtensor<[1,2,3,4,8],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int2, %int3, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int2, %int2, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool3d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,2,6,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,3,4,8],f32>
  return %y : !torch.vtensor<[1,2,3,4,8],f32>
}

// CHECK-LABEL: @average_of_real_taps(
// CHECK: tensor.pad %{{.*}} low[0, 1] high[0, 1]
// CHECK: -> (d0, d1 * 2 + d2)>
// CHECK: linalg.index 1
// CHECK: %[[STOP:.*]] = arith.minsi
// CHECK: %[[FIRST:.*]] = arith.maxsi
// CHECK: arith.subi %[[STOP]], %[[FIRST]]
// CHECK: arith.divf
func.func @average_of_real_taps(%x: !torch.vtensor<[2,9],f32>) -> !torch.vtensor<[2,5],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.avg_pool1d %x, %kernel, %stride, %padding, %false, %false : !torch.vtensor<[2,9],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool -> !torch.vtensor<[2,5],f32>
  return %y : !torch.vtensor<[2,5],f32>
}

// CHECK-LABEL: @overhang_is_padded_but_not_counted(
// CHECK: tensor.pad %{{.*}} low[0, 0, 1] high[0, 0, 2]
// CHECK: linalg.index 2
// CHECK: arith.constant 7 : index
// CHECK: arith.minsi
// CHECK: arith.divf
func.func @overhang_is_padded_but_not_counted(%x: !torch.vtensor<[1,1,6],f32>) -> !torch.vtensor<[1,1,4],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %true = torch.constant.bool true
  %y = torch.aten.avg_pool1d %x, %kernel, %stride, %padding, %true, %true : !torch.vtensor<[1,1,6],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool -> !torch.vtensor<[1,1,4],f32>
  return %y : !torch.vtensor<[1,1,4],f32>
}

// CHECK-LABEL: @short_lists_and_a_divisor(
// CHECK-NOT: tensor.pad
// CHECK: tensor.extract_slice %{{.*}}[0, 0, 0, 0] [1, 2, 6, 6] [1, 1, 1, 1]
// CHECK: -> (d0, d1, d2 * 2 + d4, d3 * 2 + d5)>
// CHECK: arith.constant -5.000000e+00 : f32
func.func @short_lists_and_a_divisor(%x: !torch.vtensor<[1,2,7,7],f32>) -> !torch.vtensor<[1,2,3,3],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %int-5 = torch.constant.int -5
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %int-5 : !torch.vtensor<[1,2,7,7],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.int -> !torch.vtensor<[1,2,3,3],f32>
  return %y : !torch.vtensor<[1,2,3,3],f32>
}

// CHECK-LABEL: @half_accumulates_in_f32(
// CHECK: arith.extf %{{.*}} : f16 to f32
// CHECK: arith.divf %{{.*}} : f32
// CHECK: arith.truncf %{{.*}} : f32 to f16
func.func @half_accumulates_in_f32(%x: !torch.vtensor<[1,4,4,4],f16>) -> !torch.vtensor<[1,2,2,2],f16> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool3d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,4,4,4],f16>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,2,2],f16>
  return %y : !torch.vtensor<[1,2,2,2],f16>
}

// CHECK-LABEL: @doubled_lists_of_the_onnx_conversion(
// CHECK: tensor.pad %{{.*}} low[0, 0, 0, 2] high[0, 0, 1, 0]
// CHECK: -> (d0, d1, d2 * 2 + d4, d3 + d5 * 2)>
func.func @doubled_lists_of_the_onnx_conversion(%x: !torch.vtensor<[1,1,8,8],f32>) -> !torch.vtensor<[1,1,4,6],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int2, %int1, %int1, %int2 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0, %int2, %int1, %int0 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,1,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,1,4,6],f32>
  return %y : !torch.vtensor<[1,1,4,6],f32>
}
