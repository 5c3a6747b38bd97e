"""What to tell the owner of a file that is recognised, but that Edgesmith does not read."""

KERAS = """this is a Keras model, which needs Keras to load. Export it first:
  model = keras.models.load_model("model.keras")  # or the .h5 file
  open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_keras_model(model).convert())
or, with Keras 3:
  model.export("model.onnx", format="onnx")"""

SAVED_MODEL = """this is a TensorFlow SavedModel, which needs TensorFlow to load. Export it first:
  converter = tf.lite.TFLiteConverter.from_saved_model("saved_model_folder")
  open("model.tflite", "wb").write(converter.convert())"""

FROZEN_GRAPH = """this is a TensorFlow frozen graph, which needs TensorFlow to load. Export it first:
  converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph("model.pb", ["input"], ["output"])
  open("model.tflite", "wb").write(converter.convert())"""

_TORCH_EXPORT = """
  model.eval()
  torch.onnx.export(model, (example_input,), "model.onnx")"""

PYTORCH = f"""this is a PyTorch file. Loading one can run code, so Edgesmith does not. \
Load it in your own script and export it:{_TORCH_EXPORT}"""

PICKLE = f"""this is a Python pickle, such as an older PyTorch file. Loading one can run code, so Edgesmith \
does not. Load it in your own script and export it (for scikit-learn, with skl2onnx):{_TORCH_EXPORT}"""

SAFETENSORS = f"""this is a safetensors file, which holds weights but no network. \
Build the network in PyTorch and export it:
  model.load_state_dict(safetensors.torch.load_file("model.safetensors")){_TORCH_EXPORT}"""

LFS_POINTER = (
    "this is a Git LFS pointer, not the model that it stands for. "
    "Run `git lfs pull` in the repository, or use the site's download link."
)
WEB_PAGE = (
    "this is a web page, not a model: the download saved the page that shows the file. "
    'Use the site\'s "raw" or "download" link.'
)
ORT = "this is ONNX Runtime's own .ort format. Give the .onnx file that it was made from."
EXECUTORCH = f"this is an ExecuTorch program. Export the PyTorch model that it was made from:{_TORCH_EXPORT}"
ARRAYS = "this holds NumPy arrays, not a model."
EMPTY = "the file is empty. Download or export it again."
READABLE = "Edgesmith reads ONNX, TFLite, NNEF and NNL, as a file, a folder, a .zip or a .tgz."
