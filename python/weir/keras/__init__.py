"""A Keras model's `fit`, `evaluate` and `predict` in memory that stays level.

    history = weir.keras.fit(model, X, y, epochs=200)  # was model.fit(X, y, epochs=200)

`Batches` goes the other way: it feeds a weir.Loader to Keras' own methods.
"""

from weir.keras._batches import Batches
from weir.keras._methods import evaluate, fit, predict

__all__ = ["Batches", "evaluate", "fit", "predict"]
