#ifndef __CUDACC_EXTENDED_LAMBDA__
#error "nvcc_opts did not reach nvcc."
#endif
