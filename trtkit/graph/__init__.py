"""ONNX alone: plugin nodes, cutting, shapes and replacing. Nothing here needs TensorRT or a GPU."""
