// RUN: %lower %s --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'torch.aten|torch.operator' %t
// RUN: torch-mlir-opt %t --torch-backend-to-linalg-on-tensors-backend-pipeline -o /dev/null

// What the planner picks for each family, and that stock torch-mlir takes it from there.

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

// CHECK-LABEL: @shifts(
// CHECK: tensor.extract_slice %{{.*}}[0, 0] [2, 7] [1, 1]
// CHECK: tensor.extract_slice %{{.*}}[0, 1] [2, 7] [1, 1]
// CHECK: -> (d0, d1 * 2)>
// CHECK-SAME: ["parallel", "parallel"]
func.func @shifts(%x: !torch.vtensor<[2,8],f32>) -> !torch.vtensor<[2,4],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %y = torch.aten.avg_pool1d %x, %kernel, %stride, %padding, %false, %true : !torch.vtensor<[2,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// CHECK-LABEL: @gather(
// CHECK-NOT: tensor.pad
// CHECK-COUNT-3: tensor.extract %
// CHECK-NOT: tensor.extract %
// CHECK: return
func.func @gather(%x: !torch.vtensor<[1,9],f32>) -> !torch.vtensor<[1,5],f32> {
  %taps = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %taps : (!torch.int) -> !torch.list<int>
  %step = torch.constant.int 2
  %stride = torch.prim.ListConstruct %step : (!torch.int) -> !torch.list<int>
  %pad = torch.constant.int 1
  %padding = torch.prim.ListConstruct %pad : (!torch.int) -> !torch.list<int>
  %one = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool1d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,9],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,5],f32>
  return %y : !torch.vtensor<[1,5],f32>
}

// CHECK-LABEL: @strided_rows_come_first(
// CHECK: tensor.extract_slice %{{.*}}[0, 2, 0] [1, 4, 9] [1, 2, 1]
// CHECK: outs(%{{.*}} : tensor<1x4x9xf32>)
// CHECK: -> (d0, d1, d2 * 2)>
// CHECK-SAME: outs(%{{.*}} : tensor<1x4x4xf32>)
func.func @strided_rows_come_first(%x: !torch.vtensor<[1,9,9],f32>) -> !torch.vtensor<[1,4,4],f32> {
  %taps = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %taps : (!torch.int) -> !torch.list<int>
  %step = torch.constant.int 2
  %stride = torch.prim.ListConstruct %step : (!torch.int) -> !torch.list<int>
  %pad = torch.constant.int 0
  %padding = torch.prim.ListConstruct %pad : (!torch.int) -> !torch.list<int>
  %one = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool2d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,9,9],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,4,4],f32>
  return %y : !torch.vtensor<[1,4,4],f32>
}

// CHECK-LABEL: @factored(
// CHECK-COUNT-11: tensor.extract_slice {{.*}} to tensor<1x190xf32>
// CHECK: tensor.extract_slice %{{.*}}[0, 90] [1, 100] [1, 1]
// CHECK-NOT: "reduction"
// CHECK: return
func.func @factored(%x: !torch.vtensor<[1,200],f32>) -> !torch.vtensor<[1,100],f32> {
  %taps = torch.constant.int 101
  %kernel = torch.prim.ListConstruct %taps : (!torch.int) -> !torch.list<int>
  %step = torch.constant.int 1
  %stride = torch.prim.ListConstruct %step : (!torch.int) -> !torch.list<int>
  %pad = torch.constant.int 0
  %padding = torch.prim.ListConstruct %pad : (!torch.int) -> !torch.list<int>
  %one = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y = torch.aten.max_pool1d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,200],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,100],f32>
  return %y : !torch.vtensor<[1,100],f32>
}

// CHECK-LABEL: @separable(
// CHECK: outs(%{{.*}} : tensor<1x4x28xf32>)
// CHECK: outs(%{{.*}} : tensor<1x4x6xf32>)
// CHECK: arith.divf
func.func @separable(%x: !torch.vtensor<[1,13,28],f32>) -> !torch.vtensor<[1,4,6],f32> {
  %int4 = torch.constant.int 4
  %int6 = torch.constant.int 6
  %size = torch.prim.ListConstruct %int4, %int6 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool2d %x, %size : !torch.vtensor<[1,13,28],f32>, !torch.list<int> -> !torch.vtensor<[1,4,6],f32>
  return %y : !torch.vtensor<[1,4,6],f32>
}

// CHECK-LABEL: @loops(
// CHECK: linalg.generic
// CHECK-SAME: ["parallel", "parallel"]
// CHECK: scf.for
// CHECK: tensor.extract
func.func @loops(%x: !torch.vtensor<[2,?],f32>) -> !torch.vtensor<[2,3],f32> {
  %int3 = torch.constant.int 3
  %size = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool1d %x, %size : !torch.vtensor<[2,?],f32>, !torch.list<int> -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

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

// CHECK-LABEL: @unpool_checks_its_indices(
// CHECK: cf.assert %{{.*}}an index is out of range: each must be at least 0 and less than 16
// CHECK: outs(%{{.*}} : tensor<1x4x4xf32>)
func.func @unpool_checks_its_indices(%x: !torch.vtensor<[1,2,2],f32>, %indices: !torch.vtensor<[1,2,2],si64>) -> !torch.vtensor<[1,4,4],f32> {
  %int4 = torch.constant.int 4
  %size = torch.prim.ListConstruct %int4, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.max_unpool2d %x, %indices, %size : !torch.vtensor<[1,2,2],f32>, !torch.vtensor<[1,2,2],si64>, !torch.list<int> -> !torch.vtensor<[1,4,4],f32>
  return %y : !torch.vtensor<[1,4,4],f32>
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
