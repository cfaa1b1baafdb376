// Our pass runs in order among the stock ones, as a flag or in a pipeline. Until they have
// joined its two lists, the output size of @late is not known.

// RUN: torch-mlir-pooling-opt %s --canonicalize --convert-torch-pooling-to-linalg=strict --cse | FileCheck %s
// RUN: torch-mlir-pooling-opt < %s --pass-pipeline='builtin.module(func.func(canonicalize,convert-torch-pooling-to-linalg{strict strategy=window}),cse)' | FileCheck %s
// RUN: not %lower=strict --canonicalize %s 2>&1 | FileCheck %s --check-prefix=STRICT
// RUN: %lower %s 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: not %lower %s --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=VERIFY

// Bytecode goes in and out, and the printing flags apply.

// RUN: torch-mlir-pooling-opt %s --canonicalize --emit-bytecode -o %t
// RUN: %lower %t --mlir-print-op-generic --mlir-print-debuginfo | FileCheck %s --check-prefix=GENERIC
// RUN: %lower %s --mlir-print-ir-after-all 2>&1 | FileCheck %s --check-prefix=DUMP
// RUN: torch-mlir-pooling-opt --help | FileCheck %s --check-prefix=HELP

// STRICT: driver.mlir:{{[0-9]+}}:8: error: 'torch.aten.adaptive_avg_pool1d' op is not lowered
// REMARK: driver.mlir:{{[0-9]+}}:8: remark: 'torch.aten.adaptive_avg_pool1d' op is not lowered
// VERIFY: error: unexpected remark
// GENERIC: "linalg.generic"
// GENERIC: driver.mlir":
// DUMP: IR Dump After ConvertTorchPoolingToLinalg
// HELP: --convert-torch-pooling-to-linalg
// HELP: --split-input-file

!in = !torch.vtensor<[2,8],f32>
!out = !torch.vtensor<[2,2],f32>

// CHECK-LABEL: @late(
// CHECK-NOT: torch.aten
// CHECK: linalg.generic
func.func @late(%x: !in) -> !out {
  %int2 = torch.constant.int 2
  %empty = torch.prim.ListConstruct : () -> !torch.list<int>
  %two = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %size = torch.aten.add.t %empty, %two : !torch.list<int>, !torch.list<int> -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool1d %x, %size : !in, !torch.list<int> -> !out
  return %y : !out
}

// CHECK-LABEL: @nested(
// CHECK: torch.prim.If
// CHECK: linalg.generic
// CHECK: else
// CHECK: torch.aten.relu
func.func @nested(%x: !in, %other: !out, %which: !torch.bool) -> !out {
  %int2 = torch.constant.int 2
  %size = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %y = torch.prim.If %which -> (!out) {
    %pooled = torch.aten.adaptive_avg_pool1d %x, %size : !in, !torch.list<int> -> !out
    torch.prim.If.yield %pooled : !out
  } else {
    %positive = torch.aten.relu %other : !out -> !out
    torch.prim.If.yield %positive : !out
  }
  return %y : !out
}
