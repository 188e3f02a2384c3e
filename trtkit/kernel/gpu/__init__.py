"""CUDA source on an NVIDIA GPU, through PyCUDA."""
