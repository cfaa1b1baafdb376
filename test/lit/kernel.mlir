// RUN: env TORCH_MLIR_POOLING_VECTOR_BITS=256 %lower=target=iree-cpu %s | FileCheck %s

// The kernel that docs/architecture.md works through: a 2x2 average over rows of 16 floats.

// CHECK:      "stream.executable"
// CHECK:      "stream.executable.export"
// CHECK:      func.func private @kernel
// CHECK:      scf.for
// CHECK:      scf.for
//
// Each of the window's two rows is two registers, and the rows are added.
// CHECK:      %[[A:.+]] = "llvm.extractvalue"{{.*}}vector<8xf32>
// CHECK:      %[[B:.+]] = "llvm.extractvalue"{{.*}}vector<8xf32>
// CHECK:      %[[C:.+]] = "llvm.extractvalue"{{.*}}vector<8xf32>
// CHECK:      %[[D:.+]] = "llvm.extractvalue"{{.*}}vector<8xf32>
// CHECK:      %[[LEFT:.+]] = arith.addf %[[A]], %[[C]]
// CHECK:      %[[RIGHT:.+]] = arith.addf %[[B]], %[[D]]
//
// The even lanes are added to the odd ones, then divided and stored.
// CHECK:      %[[EVEN:.+]] = "vector.shuffle"(%[[LEFT]], %[[RIGHT]]) {{.*}}0, 2, 4, 6, 8, 10, 12, 14>
// CHECK:      %[[ODD:.+]] = "vector.shuffle"(%[[LEFT]], %[[RIGHT]]) {{.*}}1, 3, 5, 7, 9, 11, 13, 15>
// CHECK:      %[[SUM:.+]] = arith.addf %[[EVEN]], %[[ODD]]
// CHECK:      %[[FOUR:.+]] = arith.constant dense<4.000000e+00> : vector<8xf32>
// CHECK:      %[[MEAN:.+]] = arith.divf %[[SUM]], %[[FOUR]]
// CHECK:      "llvm.insertvalue"({{.*}}%[[MEAN]])
// CHECK-NEXT: "llvm.store"
//
// CHECK:      func.func @[[ENTRY:mlir_pooling_row_shuffle_[0-9a-f]+]](
// CHECK:      "stream.dispatch.workgroup.id"
// CHECK:      call @kernel
//
// CHECK:      func.func @main
// CHECK-NOT:  torch.aten
// CHECK:      "flow.dispatch"{{.*}}@[[ENTRY]]::@[[ENTRY]]{{.*}} -> tensor<1x64x8x8xf32>
func.func @main(%x: !torch.vtensor<[1,64,16,16],f32>) -> !torch.vtensor<[1,64,8,8],f32> {
  %0 = torch.constant.int 0
  %2 = torch.constant.int 2
  %false = torch.constant.bool false
  %none = torch.constant.none
  %kernel = torch.prim.ListConstruct %2, %2 : (!torch.int, !torch.int) -> !torch.list<int>
  %padding = torch.prim.ListConstruct %0, %0 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.avg_pool2d %x, %kernel, %kernel, %padding, %false, %false, %none
    : !torch.vtensor<[1,64,16,16],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>,
      !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,64,8,8],f32>
  return %y : !torch.vtensor<[1,64,8,8],f32>
}
