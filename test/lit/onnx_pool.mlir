// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose|tensor.extract |scf[.]|_shape|reshape' %t

// ONNX ops, as the importer leaves them.

// CHECK-LABEL: @one_sided_onnx_pads(
// CHECK: arith.constant -128 : i8
// CHECK: tensor.pad %{{.*}} low[0, 0, 0, 0] high[0, 0, 1, 1]
// CHECK: arith.maxsi
func.func @one_sided_onnx_pads(%x: !torch.vtensor<[1,1,4,4],si8>) -> !torch.vtensor<[1,1,2,2],si8> {
  %y = torch.operator "onnx.MaxPool"(%x) {torch.onnx.auto_pad = "SAME_UPPER", torch.onnx.kernel_shape = [3 : si64, 3 : si64], torch.onnx.strides = [2 : si64, 2 : si64]} : (!torch.vtensor<[1,1,4,4],si8>) -> (!torch.vtensor<[1,1,2,2],si8>)
  return %y : !torch.vtensor<[1,1,2,2],si8>
}

// CHECK-LABEL: @average(
// CHECK: %[[PADDED:.*]] = tensor.pad %{{.*}} low[0, 0, 0, 1, 0] high[0, 0, 1, 0, 0]
// CHECK: %[[SUMS:.*]] = linalg.generic
// CHECK-SAME: -> (d0, d1, d2 + d5, d3 * 2 + d6, d4 + d7 * 2)>
// CHECK-SAME: ins(%[[PADDED]], %{{.*}} : tensor<1x1x5x6x6xf32>, tensor<2x2x3xf32>)
// CHECK: arith.addf
// CHECK: ins(%[[SUMS]] : tensor<1x1x4x3x2xf32>)
// CHECK: %[[DIVISOR:.*]] = arith.constant 1.200000e+01 : f32
// CHECK: arith.divf %{{.*}}, %[[DIVISOR]]
func.func @average(%x: !torch.vtensor<[1,1,4,5,6],f32>) -> !torch.vtensor<[1,1,4,3,2],f32> {
  %y = torch.operator "onnx.AveragePool"(%x) {torch.onnx.count_include_pad = 1 : si64, torch.onnx.dilations = [1 : si64, 1 : si64, 2 : si64], torch.onnx.kernel_shape = [2 : si64, 2 : si64, 3 : si64], torch.onnx.pads = [0 : si64, 1 : si64, 0 : si64, 1 : si64, 0 : si64, 0 : si64], torch.onnx.strides = [1 : si64, 2 : si64, 1 : si64]} : (!torch.vtensor<[1,1,4,5,6],f32>) -> (!torch.vtensor<[1,1,4,3,2],f32>)
  return %y : !torch.vtensor<[1,1,4,3,2],f32>
}

// CHECK-LABEL: @norm(
// CHECK: -> (d0, d1, d2 * 2 + d3)>
// CHECK: %[[SIZE:.*]] = math.absf
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[SIZE]], %[[SIZE]]
// CHECK: arith.addf %{{.*}}, %[[SQUARE]]
// CHECK: linalg.generic
// CHECK: math.sqrt
func.func @norm(%x: !torch.vtensor<[1,2,8],f32>) -> !torch.vtensor<[1,2,4],f32> {
  %y = torch.operator "onnx.LpPool"(%x) {torch.onnx.kernel_shape = [2 : si64], torch.onnx.p = 2 : si64, torch.onnx.strides = [2 : si64]} : (!torch.vtensor<[1,2,8],f32>) -> (!torch.vtensor<[1,2,4],f32>)
  return %y : !torch.vtensor<[1,2,4],f32>
}
