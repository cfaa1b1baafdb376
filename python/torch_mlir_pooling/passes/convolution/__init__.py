"""The pass `decompose-conv3d`, which rewrites 3-D convolution into forms that IREE runs well."""
