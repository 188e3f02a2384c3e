"""What runs a built engine: on the CPU or on a GPU, behind one protocol."""
