"""The release of ONNX Runtime whose interface this is."""

package_name = "onnxruntime"
__version__ = "1.32.0"
