"""From text to padded arrays. Nothing here imports Keras or TensorFlow."""
