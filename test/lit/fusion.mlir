// RUN: %lower=strategy=window %s --mlir-print-local-scope | FileCheck %s
// RUN: %lower %s > %t
// RUN: not grep -iE 'permute|transpose|quantize|tensor<1x4x8x8xf32>' %t

// Permutes fold into the indexing maps, and quantized pooling runs on the stored integers.

!list = !torch.list<int>
!nhwc = !torch.vtensor<[1,8,8,3],f32>
!nchw = !torch.vtensor<[1,3,8,8],f32>
!pooled_nhwc = !torch.vtensor<[1,4,4,3],f32>
!pooled_nchw = !torch.vtensor<[1,3,4,4],f32>

// CHECK-LABEL: @channels_last(
// CHECK: linalg.generic
// CHECK-SAME: -> (d0, d1 * 2 + d4, d2 * 2 + d5, d3)>
// CHECK-SAME: ins(%{{.*}} : tensor<1x8x8x3xf32>, tensor<2x2xf32>) outs(%{{.*}} : tensor<1x4x4x3xf32>)
// CHECK: outs(%{{.*}} : tensor<1x8x8x3xf32>)
func.func @channels_last(%x: !nhwc, %dy: !pooled_nhwc) -> (!pooled_nhwc, !nhwc) {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %to_first = torch.prim.ListConstruct %int0, %int3, %int1, %int2 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !list
  %to_last = torch.prim.ListConstruct %int0, %int2, %int3, %int1 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !list
  %two = torch.prim.ListConstruct %int2 : (!torch.int) -> !list
  %zero = torch.prim.ListConstruct %int0 : (!torch.int) -> !list
  %first = torch.aten.permute %x, %to_first : !nhwc, !list -> !nchw
  %pooled = torch.aten.avg_pool2d %first, %two, %two, %zero, %false, %false, %none : !nchw, !list, !list, !list, !torch.bool, !torch.bool, !torch.none -> !pooled_nchw
  %y = torch.aten.permute %pooled, %to_last : !pooled_nchw, !list -> !pooled_nhwc
  %dy_first = torch.aten.permute %dy, %to_first : !pooled_nhwc, !list -> !pooled_nchw
  %spread = torch.aten.avg_pool2d_backward %dy_first, %first, %two, %two, %zero, %false, %false, %none : !pooled_nchw, !nchw, !list, !list, !list, !torch.bool, !torch.bool, !torch.none -> !nchw
  %dx = torch.aten.permute %spread, %to_last : !nchw, !list -> !nhwc
  return %y, %dx : !pooled_nhwc, !nhwc
}

!stored = !torch.vtensor<[1,4,8,8],ui8>
!real = !torch.vtensor<[1,4,8,8],f32>
!scale = !torch.vtensor<[],f32>
!zero_point = !torch.vtensor<[],ui8>

// CHECK-LABEL: @onnx_average(
// CHECK: linalg.generic
// CHECK-SAME: ins(%{{.*}} : tensor<1x4x8x8xi8>) outs(%{{.*}} : tensor<1x4x1x1xi16>)
// CHECK: arith.extui
// CHECK: arith.addi
// CHECK: math.roundeven
func.func @onnx_average(%x: !stored) -> !torch.vtensor<[1,4,1,1],ui8> {
  %scale = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<f32>} : () -> !scale
  %zero = torch.operator "onnx.Constant"() {torch.onnx.value = dense<200> : tensor<ui8>} : () -> !zero_point
  %real = torch.operator "onnx.DequantizeLinear"(%x, %scale, %zero) : (!stored, !scale, !zero_point) -> !real
  %pooled = torch.operator "onnx.GlobalAveragePool"(%real) : (!real) -> !torch.vtensor<[1,4,1,1],f32>
  %y = torch.operator "onnx.QuantizeLinear"(%pooled, %scale, %zero) : (!torch.vtensor<[1,4,1,1],f32>, !scale, !zero_point) -> !torch.vtensor<[1,4,1,1],ui8>
  return %y : !torch.vtensor<[1,4,1,1],ui8>
}

// CHECK-LABEL: @torch_max(
// CHECK-NOT: f32
// CHECK: arith.maxui
// CHECK-NOT: f32
// CHECK: return
func.func @torch_max(%x: !stored) -> !torch.vtensor<[1,4,4,4],ui8> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %scale = torch.constant.float 0.5
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int255 = torch.constant.int 255
  %zero = torch.prim.ListConstruct %int0 : (!torch.int) -> !list
  %one = torch.prim.ListConstruct %int1 : (!torch.int) -> !list
  %two = torch.prim.ListConstruct %int2 : (!torch.int) -> !list
  %real = torch.quantized_decomposed.dequantize_per_tensor %x, %scale, %int2, %int0, %int255, %int0, %none : !stored, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int, !torch.none -> !real
  %pooled = torch.aten.max_pool2d %real, %two, %two, %zero, %one, %false : !real, !list, !list, !list, !list, !torch.bool -> !torch.vtensor<[1,4,4,4],f32>
  %y = torch.quantized_decomposed.quantize_per_tensor %pooled, %scale, %int2, %int0, %int255, %int0 : !torch.vtensor<[1,4,4,4],f32>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[1,4,4,4],ui8>
  return %y : !torch.vtensor<[1,4,4,4],ui8>
}

!quantized = !torch.vtensor<[1,4,8,8],!torch.quint8>
!mean = !torch.vtensor<[1,4,1,1],f32>
!quantized_mean = !torch.vtensor<[1,4,1,1],!torch.quint8>

// This is how torch-mlir writes an ONNX model in the QDQ format.
// CHECK-LABEL: @converted_average(
// CHECK: torch_c.to_builtin_tensor %arg0
// CHECK: linalg.generic
// CHECK-SAME: ins(%{{.*}} : tensor<1x4x8x8xi8>)
// CHECK: arith.extui
// CHECK: math.roundeven
// CHECK: %[[RESULT:.*]] = torch_c.from_builtin_tensor %{{.*}} : tensor<1x4x1x1xi8>
// CHECK: return %[[RESULT]]
func.func @converted_average(%x: !stored) -> !torch.vtensor<[1,4,1,1],ui8> {
  %scale = torch.constant.float 0.5
  %int1 = torch.constant.int 1
  %int13 = torch.constant.int 13
  %size = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !list
  %typed = torch.aten._make_per_tensor_quantized_tensor %x, %scale, %int1 : !stored, !torch.float, !torch.int -> !quantized
  %real = torch.aten.dequantize.self %typed : !quantized -> !real
  %pooled = torch.aten.adaptive_avg_pool2d %real, %size : !real, !list -> !mean
  %rounded = torch.aten.quantize_per_tensor %pooled, %scale, %int1, %int13 : !mean, !torch.float, !torch.int, !torch.int -> !quantized_mean
  %y = torch.aten.int_repr %rounded : !quantized_mean -> !torch.vtensor<[1,4,1,1],ui8>
  return %y : !torch.vtensor<[1,4,1,1],ui8>
}
