"""The language of the kernels: pointers, structs, 64-byte vectors and the decorators that compile them."""
