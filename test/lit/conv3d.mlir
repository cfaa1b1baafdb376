// RUN: torch-mlir-pooling-opt %s --decompose-conv3d --verify-diagnostics > %t
// RUN: FileCheck %s < %t
// RUN: torch-mlir-pooling-opt %s -p 'builtin.module(func.func(decompose-conv3d))' | FileCheck %s
// RUN: %lower %s | FileCheck %s --check-prefix=POOLING

// POOLING-NOT: linalg

!clip = !torch.vtensor<[?,4,8,6,6],f32>
!filters = !torch.vtensor<[32,4,3,3,3],f32>

// Each row holds 36 taps, padded to 40. There are 10 planes of rows, and a depth tap reads 8.
// CHECK-LABEL: @dense(
// CHECK: tensor.extract_slice %[[ROWS:[a-z0-9_]+]][0, 0, 0, 0] {{.*}} tensor<?x1x360x40xf32> to tensor<?x1x288x40xf32>
// CHECK: "reduction"
// CHECK: tensor.extract_slice %[[ROWS]][0, 0, 36, 0]
// CHECK: "reduction"
// CHECK: tensor.extract_slice %[[ROWS]][0, 0, 72, 0]
// CHECK: "reduction"
// CHECK-NOT: torch.aten
func.func @dense(%x: !clip, %w: !filters) -> !torch.vtensor<[?,32,8,6,6],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %ones = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv3d %x, %w, %none, %ones, %ones, %ones, %int1 : !clip, !filters, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[?,32,8,6,6],f32>
  return %y : !torch.vtensor<[?,32,8,6,6],f32>
}

// CHECK-LABEL: @left(
// CHECK-NOT: linalg
// CHECK: torch.aten.conv3d
// CHECK: "onnx.Conv"
// CHECK: "onnx.Conv"
// CHECK: "onnx.ConvTranspose"
func.func @left(%x: !clip, %w: !filters, %n: !torch.int) {
  %none = torch.constant.none
  %list = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  // expected-remark @below {{'torch.aten.conv3d' op is not decomposed: stride must be a list of one or three constants}}
  %0 = torch.aten.conv3d %x, %w, %none, %list, %list, %list, %n : !clip, !filters, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !clip
  // expected-remark @below {{the result has shape [?, 4, 8, 6, 6], but the arguments call for [?, 32, 6, 4, 4]}}
  %1 = torch.operator "onnx.Conv"(%x, %w) : (!clip, !filters) -> !clip
  // expected-remark-re @+1 {{groups is 3, but must {{.*}} divides the 32 output channels}}
  %2 = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.group = 3 : si64} : (!clip, !filters) -> !clip
  // expected-remark @below {{the input has shape [?, 4, 8, 6, 6], but the arguments call for [?, 32, 8, 6, 6]}}
  %3 = torch.operator "onnx.ConvTranspose"(%x, %w) : (!clip, !filters) -> !clip
  return
}
