# The newest TensorFlow that the targets can run
tensorflow: latest
