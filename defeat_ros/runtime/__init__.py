"""What makes the code fast: one PyTorch definition of each network for CUDA or a CPU, and compiled kernels."""
