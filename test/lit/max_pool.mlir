// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose|tensor.extract |scf[.]|_shape|reshape' %t

// A small max is a pad with the lowest value, and one generic that reads through explicit maps.

// CHECK-LABEL: @max_3d(
// CHECK: %[[LOWEST:.*]] = arith.constant 0xFF800000 : f32
// CHECK: %[[PADDED:.*]] = tensor.pad %{{.*}} low[0, 0, 0, 1, 1] high[0, 0, 0, 0, 1]
// CHECK: tensor.yield %[[LOWEST]]
// CHECK: %[[MAXIMA:.*]] = linalg.generic
// CHECK-SAME: -> (d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 + d7)>
// CHECK-SAME: -> (d5, d6, d7)>
// CHECK-SAME: -> (d0, d1, d2, d3, d4)>
// CHECK-SAME: ins(%[[PADDED]], %{{.*}} : tensor<1x2x6x9x10xf32>, tensor<2x3x3xf32>)
// CHECK-NEXT: ^bb0(%[[TAP:.*]]: f32, %{{.*}}: f32, %[[SO_FAR:.*]]: f32):
// CHECK-NEXT: %[[LARGER:.*]] = arith.maximumf %[[SO_FAR]], %[[TAP]]
// CHECK-NEXT: linalg.yield %[[LARGER]]
// CHECK-NOT: linalg.generic
// CHECK: torch_c.from_builtin_tensor %[[MAXIMA]]
func.func @max_3d(%x: !torch.vtensor<[1,2,6,8,8],f32>) -> !torch.vtensor<[1,2,3,4,8],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int2, %int3, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int2, %int2, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool3d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,2,6,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,3,4,8],f32>
  return %y : !torch.vtensor<[1,2,3,4,8],f32>
}

// CHECK-LABEL: @dilated_max(
// CHECK: %[[LOWEST:.*]] = arith.constant 0xFF800000 : f32
// CHECK: tensor.pad %{{.*}} low[0, 0, 1, 0] high[0, 0, 1, 0]
// CHECK: tensor.yield %[[LOWEST]]
// CHECK: -> (d0, d1, d2 + d4 * 2, d3 * 2 + d5 * 3)>
// CHECK: arith.maximumf
func.func @dilated_max(%x: !torch.vtensor<[1,2,9,9],f32>) -> !torch.vtensor<[1,2,7,3],f32> {
  %int3 = torch.constant.int 3
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int3, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int1, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int1, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool2d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,2,9,9],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,7,3],f32>
  return %y : !torch.vtensor<[1,2,7,3],f32>
}

// CHECK-LABEL: @unsigned_max(
// CHECK: -> (d0, d1 * 2 + d2)>
// CHECK: arith.maxui
func.func @unsigned_max(%x: !torch.vtensor<[2,8],ui8>) -> !torch.vtensor<[2,4],ui8> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool1d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[2,8],ui8>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[2,4],ui8>
  return %y : !torch.vtensor<[2,4],ui8>
}

// CHECK-LABEL: @unused_indices(
// CHECK-NOT: i64
// CHECK: -> (d0, d1 * 2 + d4, d2 * 2 + d5, d3 * 2 + d6)>
// CHECK-NOT: i64
// CHECK: return
func.func @unused_indices(%x: !torch.vtensor<[1,4,4,4],f32>) -> !torch.vtensor<[1,2,2,2],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y, %where = torch.aten.max_pool3d_with_indices %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,4,4,4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,2,2],f32>, !torch.vtensor<[1,2,2,2],si64>
  return %y : !torch.vtensor<[1,2,2,2],f32>
}

// CHECK-LABEL: @wide_padding_from_onnx(
// CHECK: tensor.pad %{{.*}} low[0, 0, 2] high[0, 0, 2]
func.func @wide_padding_from_onnx(%x: !torch.vtensor<[1,1,8],f32>) -> !torch.vtensor<[1,1,10],f32> attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %padding = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool1d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,1,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,1,10],f32>
  return %y : !torch.vtensor<[1,1,10],f32>
}
