"""Dense layers, and the ways in which models hold their layers."""

from keras_models.compare import trains_like_keras


def test_a_dense_stack(keras):
    dense = keras.layers.Dense
    trains_like_keras(
        lambda: keras.Sequential([keras.Input((4,)), dense(3, "tanh"), dense(2)]),
        tight=True,
        double=True,
    )


def test_layers_shared_between_nested_models(keras):
    def build():
        shared, x = keras.layers.Dense(4, "tanh"), keras.Input((4,))
        first = keras.Sequential([shared, keras.layers.Dense(4)])
        inner = keras.Input((4,))
        second = keras.Model(inner, shared(shared(inner)))
        model = keras.Model(x, second(shared(first(first(x)))))
        model.compile("adam", "mse")
        return model

    trains_like_keras(build, validation_split=0.2)
