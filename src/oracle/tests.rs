//! The oracle on CPU models of kernels.
