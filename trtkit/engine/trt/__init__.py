"""Every call into TensorRT. Full TensorRT and TensorRT-RTX share all of it but the bridge."""
