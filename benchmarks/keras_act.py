"""AcT-micro in Keras, as the paper describes it. Prints the clips a second that it trains on.

It needs only TensorFlow, so it can run in an environment of its own. `predict` times inference.
"""

import sys
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers

FRAMES, FEATURES, CLASSES, WIDTH, BATCH, STEPS = 30, 52, 20, 64, 512, 20


class Tokens(layers.Layer):
    def build(self, _shape):
        self.class_token = self.add_weight((1, 1, WIDTH), "he_normal")
        self.positions = self.add_weight((FRAMES + 1, WIDTH), "uniform")

    def call(self, x):
        return tf.concat([tf.repeat(self.class_token, tf.shape(x)[0], 0), x], 1) + self.positions


def attend(parts):
    query, key, value = parts
    return tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / WIDTH**0.5) @ value


def model() -> keras.Model:
    inputs = keras.Input((FRAMES, FEATURES))
    x = Tokens()(layers.Dense(WIDTH)(inputs))
    for _ in range(4):
        mixed = layers.Dense(WIDTH)(layers.Lambda(attend)([layers.Dense(WIDTH)(x) for _ in "qkv"]))
        x = layers.LayerNormalization(epsilon=1e-6)(x + layers.Dropout(0.3)(mixed))
        fed = layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, "gelu")(x))
        x = layers.LayerNormalization(epsilon=1e-6)(x + layers.Dropout(0.3)(fed))
    return keras.Model(inputs, layers.Dense(CLASSES)(layers.Dense(256)(x[:, 0])))


def main() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(BATCH * STEPS, FRAMES, FEATURES)).astype("f4")
    y = np.eye(CLASSES, dtype="f4")[random.integers(CLASSES, size=len(x))]

    def augment(clips, labels):
        signs = tf.sign(tf.random.uniform((BATCH, 1, 1), -1, 1))
        flipped = clips * tf.where(tf.range(FEATURES) % 2 == 0, signs, 1.0)
        return flipped + tf.random.normal(tf.shape(clips), 0, 0.03), labels

    data = (
        tf.data.Dataset.from_tensor_slices((x, y))
        .shuffle(len(x))
        .batch(BATCH)
        .map(augment)
        .prefetch(2)
    )
    network, loss = model(), keras.losses.CategoricalCrossentropy(True, label_smoothing=0.1)
    network.compile(keras.optimizers.AdamW(1e-3), loss, metrics=["accuracy"])
    run = network.fit
    if sys.argv[1:] == ["predict"]:
        run, data = network.predict, tf.data.Dataset.from_tensor_slices(x).batch(BATCH)
    run(data.take(3), verbose=0)
    started = time.perf_counter()
    run(data, verbose=0)
    print(len(x) / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
