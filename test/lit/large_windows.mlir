// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose|tensor.extract |scf[.]|_shape|reshape' %t
// RUN: torch-mlir-opt %t --torch-backend-to-linalg-on-tensors-backend-pipeline -o /dev/null

// Jobs large enough for the planner to weigh the structured forms against each other.

// CHECK-LABEL: @padded_and_strided_2d_is_a_window(
// CHECK: %[[PADDED:.*]] = tensor.pad %{{.*}} low[0, 0, 1, 1] high[0, 0, 0, 0]
// CHECK: -> (d0, d1, d2 * 2 + d4, d3 * 2 + d5)>
// CHECK-SAME: ins(%[[PADDED]], %{{.*}} : tensor<8x64x113x113xf32>, tensor<3x3xf32>)
func.func @padded_and_strided_2d_is_a_window(%x: !torch.vtensor<[8,64,112,112],f32>) -> !torch.vtensor<[8,64,56,56],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool2d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[8,64,112,112],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[8,64,56,56],f32>
  return %y : !torch.vtensor<[8,64,56,56],f32>
}

// CHECK-LABEL: @a_slice_for_each_tap(
// CHECK: %[[PADDED:.*]] = tensor.pad %{{.*}} low[0, 1] high[0, 1]
// CHECK: %[[LEFT:.*]] = tensor.extract_slice %[[PADDED]][0, 0] [64, 500] [1, 1]
// CHECK: %[[MIDDLE:.*]] = tensor.extract_slice %[[PADDED]][0, 1] [64, 500] [1, 1]
// CHECK: %[[RIGHT:.*]] = tensor.extract_slice %[[PADDED]][0, 2] [64, 500] [1, 1]
// CHECK: linalg.generic
// CHECK-SAME: ["parallel", "parallel"]} ins(%[[LEFT]], %[[MIDDLE]], %[[RIGHT]] :
// CHECK: %[[PAIR:.*]] = arith.addf
// CHECK: %[[SUM:.*]] = arith.addf %{{.*}}, %[[PAIR]]
// CHECK: %[[DIVISOR:.*]] = arith.constant 3.000000e+00 : f32
// CHECK: arith.divf %[[SUM]], %[[DIVISOR]]
func.func @a_slice_for_each_tap(%x: !torch.vtensor<[64,500],f32>) -> !torch.vtensor<[64,500],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %padding = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %y = torch.aten.avg_pool1d %x, %kernel, %stride, %padding, %false, %true : !torch.vtensor<[64,500],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool -> !torch.vtensor<[64,500],f32>
  return %y : !torch.vtensor<[64,500],f32>
}

// CHECK-LABEL: @a_stride_along_the_row_is_in_the_maps(
// CHECK: tensor.extract_slice %{{.*}}[0, 0] [64, 499] [1, 1]
// CHECK: tensor.extract_slice %{{.*}}[0, 1] [64, 499] [1, 1]
// CHECK: -> (d0, d1 * 2)>
// CHECK-SAME: ["parallel", "parallel"]
func.func @a_stride_along_the_row_is_in_the_maps(%x: !torch.vtensor<[64,500],f32>) -> !torch.vtensor<[64,250],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %y = torch.aten.avg_pool1d %x, %kernel, %stride, %padding, %false, %true : !torch.vtensor<[64,500],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool -> !torch.vtensor<[64,250],f32>
  return %y : !torch.vtensor<[64,250],f32>
}

// CHECK-LABEL: @outer_axes_come_first(
// CHECK: %[[PADDED:.*]] = tensor.pad %{{.*}} low[0, 0, 1, 1, 0] high[0, 0, 0, 0, 0]
// CHECK: tensor.extract_slice %[[PADDED]][0, 0, 2, 2, 0] [1, 64, 8, 28, 56] [1, 1, 2, 2, 1]
// CHECK: %[[ROWS:.*]] = linalg.generic
// CHECK-SAME: outs(%{{.*}} : tensor<1x64x8x28x56xf32>)
// CHECK-COUNT-8: arith.addf
// CHECK: tensor.pad %[[ROWS]] low[0, 0, 0, 0, 1] high[0, 0, 0, 0, 0]
// CHECK: -> (d0, d1, d2, d3, d4 * 2)>
// CHECK-SAME: outs(%{{.*}} : tensor<1x64x8x28x28xf32>)
// CHECK: %[[DIVISOR:.*]] = arith.sitofp
// CHECK: arith.divf %{{.*}}, %[[DIVISOR]]
func.func @outer_axes_come_first(%x: !torch.vtensor<[1,64,16,56,56],f32>) -> !torch.vtensor<[1,64,8,28,28],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %padding = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.avg_pool3d %x, %kernel, %stride, %padding, %false, %false, %none : !torch.vtensor<[1,64,16,56,56],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,64,8,28,28],f32>
  return %y : !torch.vtensor<[1,64,8,28,28],f32>
}

// 101 taps are 10 overlapping groups of 11.
// CHECK-LABEL: @a_long_window_is_factored(
// CHECK-COUNT-11: tensor.extract_slice {{.*}} to tensor<64x190xf32>
// CHECK: %[[GROUPS:.*]] = linalg.generic
// CHECK: tensor.extract_slice %[[GROUPS]][0, 90] [64, 100] [1, 1]
// CHECK-NOT: "reduction"
// CHECK: return
func.func @a_long_window_is_factored(%x: !torch.vtensor<[64,200],f32>) -> !torch.vtensor<[64,100],f32> {
  %int101 = torch.constant.int 101
  %kernel = torch.prim.ListConstruct %int101 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool1d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[64,200],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[64,100],f32>
  return %y : !torch.vtensor<[64,100],f32>
}

// CHECK-LABEL: @dynamic_sizes(
// CHECK: cf.assert %{{.*}}the input is smaller than the window on spatial axis 0
// CHECK-COUNT-9: tensor.extract_slice {{.*}} to tensor<?x2x?x5xf32>
// CHECK: -> (d0, d1, d2 * 2, d3 * 2)>
// CHECK-SAME: outs(%{{.*}} : tensor<?x2x?x3xf32>)
func.func @dynamic_sizes(%x: !torch.vtensor<[?,2,?,8],f32>) -> !torch.vtensor<[?,2,?,3],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %stride = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[?,2,?,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[?,2,?,3],f32>
  return %y : !torch.vtensor<[?,2,?,3],f32>
}
