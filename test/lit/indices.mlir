// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator|linalg.transpose' %t
// RUN: torch-mlir-opt %t --torch-backend-to-linalg-on-tensors-backend-pipeline -o /dev/null

// Ops that make or take indices.

// CHECK-LABEL: @indices(
// CHECK: tensor.extract
// CHECK: %[[GREATER:.*]] = arith.cmpf ogt
// CHECK: %[[NAN:.*]] = arith.cmpf uno
// CHECK: arith.ori %[[GREATER]], %[[NAN]]
// CHECK: tensor<1x2x2xi64>
func.func @indices(%x: !torch.vtensor<[1,4,4],f32>) -> (!torch.vtensor<[1,2,2],f32>, !torch.vtensor<[1,2,2],si64>) {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y, %where = torch.aten.max_pool2d_with_indices %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,4,4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,2],f32>, !torch.vtensor<[1,2,2],si64>
  return %y, %where : !torch.vtensor<[1,2,2],f32>, !torch.vtensor<[1,2,2],si64>
}

// CHECK-LABEL: @fractional(
// CHECK: outs(%{{.*}} : tensor<1x2x4x5xf32>, tensor<1x2x4x5xi64>)
// CHECK: arith.fptosi
func.func @fractional(%x: !torch.vtensor<[1,2,9,9],f32>, %samples: !torch.vtensor<[1,2,2],f32>) -> (!torch.vtensor<[1,2,4,5],f32>, !torch.vtensor<[1,2,4,5],si64>) {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int4 = torch.constant.int 4
  %int5 = torch.constant.int 5
  %size = torch.prim.ListConstruct %int4, %int5 : (!torch.int, !torch.int) -> !torch.list<int>
  %y, %where = torch.operator "torch.aten.fractional_max_pool2d"(%x, %kernel, %size, %samples) : (!torch.vtensor<[1,2,9,9],f32>, !torch.list<int>, !torch.list<int>, !torch.vtensor<[1,2,2],f32>) -> (!torch.vtensor<[1,2,4,5],f32>, !torch.vtensor<[1,2,4,5],si64>)
  return %y, %where : !torch.vtensor<[1,2,4,5],f32>, !torch.vtensor<[1,2,4,5],si64>
}

// CHECK-LABEL: @unpool_checks_its_indices(
// CHECK: cf.assert %{{.*}}an index is out of range: each must be at least 0 and less than 16
// CHECK: outs(%{{.*}} : tensor<1x4x4xf32>)
func.func @unpool_checks_its_indices(%x: !torch.vtensor<[1,2,2],f32>, %indices: !torch.vtensor<[1,2,2],si64>) -> !torch.vtensor<[1,4,4],f32> {
  %int4 = torch.constant.int 4
  %size = torch.prim.ListConstruct %int4, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.max_unpool2d %x, %indices, %size : !torch.vtensor<[1,2,2],f32>, !torch.vtensor<[1,2,2],si64>, !torch.list<int> -> !torch.vtensor<[1,4,4],f32>
  return %y : !torch.vtensor<[1,4,4],f32>
}
