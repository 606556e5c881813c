"""The trainable top-down model: YOLOv3, a spatial transformer and a pyramid."""
