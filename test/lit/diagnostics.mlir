// RUN: %lower %s --split-input-file --verify-diagnostics

func.func @kernel(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int0, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-error @below {{'torch.aten.avg_pool2d' op is invalid: kernel_size is [0, 2], but each entry must be at least 1}}
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4],f32>
}

// -----

func.func @stride(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %dilation = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  // expected-error @below {{stride is [2, 2, 2], but its length must be 0, 1 or 2}}
  %y = torch.aten.max_pool2d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4],f32>
}

// -----

func.func @dilation(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  // expected-error @below {{dilation is [0], but each entry must be at least 1}}
  %y = torch.aten.max_pool2d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4],f32>
}

// -----

func.func @padding(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int2 = torch.constant.int 2
  %padding = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %dilation = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  // expected-error @below {{padding is [2, 2], but must be at most half of kernel_size [3, 3]}}
  %y = torch.aten.max_pool2d %x, %kernel, %stride, %padding, %dilation, %false : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor<[1,2,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4],f32>
}

// -----

func.func @divisor(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  // expected-error @below {{divisor_override is 0, but must not be zero}}
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %int0 : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.int -> !torch.vtensor<[1,2,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4],f32>
}

// -----

func.func @kernel_outside_in_3d(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,8,8],f32> {
  %int3 = torch.constant.int 3
  %kernel = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %stride = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %padding = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-error @below {{spatial size [2, 8, 8] is smaller than kernel_size [3, 3, 3]}}
  %y = torch.aten.avg_pool3d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,8,8],f32>
  return %y : !torch.vtensor<[1,2,8,8],f32>
}

// -----

func.func @result_shape(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,5],f32> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-error @below {{result 0 has shape [1, 2, 4, 5], but the arguments call for [1, 2, 4, 4]}}
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,4,5],f32>
  return %y : !torch.vtensor<[1,2,4,5],f32>
}

// -----

func.func @result_type(%x: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f16> {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-error @below {{result 0 has element type float16, but the arguments call for float32}}
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,4,4],f16>
  return %y : !torch.vtensor<[1,2,4,4],f16>
}

// -----

func.func @old_ceil_mode(%x: !torch.vtensor<[1,1,5],f32>) -> !torch.vtensor<[1,1,4],f32> {
  // expected-error @below {{Below opset 22, ONNX shape inference keeps a last ceil_mode window}}
  %y = torch.operator "onnx.MaxPool"(%x) {torch.onnx.ceil_mode = 1 : si64, torch.onnx.kernel_shape = [2 : si64], torch.onnx.pads = [1 : si64, 1 : si64], torch.onnx.strides = [2 : si64]} : (!torch.vtensor<[1,1,5],f32>) -> (!torch.vtensor<[1,1,4],f32>)
  return %y : !torch.vtensor<[1,1,4],f32>
}

// -----

func.func @auto_pad(%x: !torch.vtensor<[1,1,5],f32>) -> !torch.vtensor<[1,1,4],f32> {
  // expected-error @below {{auto_pad is SAME, but must be one of}}
  %y = torch.operator "onnx.AveragePool"(%x) {torch.onnx.auto_pad = "SAME", torch.onnx.kernel_shape = [2 : si64]} : (!torch.vtensor<[1,1,5],f32>) -> (!torch.vtensor<[1,1,4],f32>)
  return %y : !torch.vtensor<[1,1,4],f32>
}

// -----

func.func @unranked(%x: !torch.vtensor) -> !torch.vtensor {
  %int2 = torch.constant.int 2
  %kernel = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %stride = torch.prim.ListConstruct : () -> !torch.list<int>
  %int0 = torch.constant.int 0
  %padding = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-remark @below {{op is not lowered: self has type !torch.vtensor, but its rank and element type must be known}}
  %y = torch.aten.avg_pool2d %x, %kernel, %stride, %padding, %false, %true, %none : !torch.vtensor, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @opaque_list(%x: !torch.vtensor<[1,2,8,8],f32>, %size: !torch.list<int>) -> !torch.vtensor<[1,2,4,4],f32> {
  // expected-remark @below {{output_size is a !torch.list<int> whose contents are not known}}
  %y = torch.aten.adaptive_avg_pool2d %x, %size : !torch.vtensor<[1,2,8,8],f32>, !torch.list<int> -> !torch.vtensor<[1,2,4,4],f32>
  return %y : !torch.vtensor<[1,2,4,4],f32>
}
