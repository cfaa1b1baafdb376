// RUN: %lower %videoresnet --mlir-print-local-scope | FileCheck %s
// RUN: %lower %videoresnet | torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline | FileCheck %s --check-prefix=STOCK

// One window over the whole clip is one plain reduction onto the 5-D result, and then the divisor.

// CHECK-NOT: tensor.pad
// CHECK: %[[SUMS:.*]] = linalg.generic
// CHECK-SAME: -> (d0, d1, d5, d6, d7)>
// CHECK-SAME: -> (d0, d1, d2, d3, d4)>
// CHECK-SAME: ins(%{{.*}} : tensor<1x512x14x14x14xf32>) outs(%{{.*}} : tensor<1x512x1x1x1xf32>)
// CHECK: arith.addf
// CHECK: linalg.generic
// CHECK-SAME: ins(%[[SUMS]] : tensor<1x512x1x1x1xf32>)
// CHECK: %[[TAPS:.*]] = arith.constant 2.744000e+03 : f32
// CHECK: arith.divf %{{.*}}, %[[TAPS]]
// CHECK-NOT: torch.aten

// STOCK: func.func @main(%{{.*}}: tensor<1x512x14x14x14xf32>) -> tensor<1x512x1x1x1xf32>
// STOCK-NOT: torch
// STOCK: return
