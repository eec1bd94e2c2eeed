"""Callbacks under weir.keras.fit do what they do under Keras' own."""

from pathlib import Path

import numpy as np
import pytest
from keras_models.compare import assert_same_logs
from keras_models.small import QUIET, X, Y, assert_close, network

import weir


def both(keras, callbacks, build=network, y=Y, **arguments):
    """Trains with each `fit` and `callbacks(name)`, which must leave the same state and logs."""
    model, reference = build(keras), build(keras)
    arguments = {"epochs": 4, "validation_data": (X, -Y), **QUIET, **arguments}
    history = weir.keras.fit(model, X, y, callbacks=callbacks("weir"), **arguments)
    expected = reference.fit(X, y, callbacks=callbacks("keras"), **arguments)
    assert_same_logs(history.history, expected.history)
    assert_close(model.weights, reference.weights)
    assert_close(model.optimizer.variables, reference.optimizer.variables)
    return history.history


def test_keras_own_callbacks(keras):
    def callbacks(name):
        kinds = keras.callbacks
        return [
            kinds.EarlyStopping("val_mae", patience=2, restore_best_weights=True),
            kinds.ReduceLROnPlateau(patience=1, min_delta=0),
            kinds.LearningRateScheduler(lambda epoch, rate: 2 * rate),
            kinds.ModelCheckpoint(f"{name}{{epoch}}.keras", save_best_only=True),
            kinds.CSVLogger(f"{name}.csv"),
        ]

    def build(keras):
        return network(keras, metrics=["mae"])

    history = both(keras, callbacks, build, validation_data=(X, -50 * Y), epochs=9)
    assert len(history["loss"]) == 3
    assert sorted(path.name for path in Path().glob("*.keras")) == ["keras1.keras", "weir1.keras"]
    saved, expected = map(keras.saving.load_model, ("weir1.keras", "keras1.keras"))
    assert_close(saved.weights, expected.weights)
    assert_close(saved.optimizer.variables, expected.optimizer.variables)
    ours, theirs = (
        np.genfromtxt(f"{name}.csv", delimiter=",", names=True) for name in ("weir", "keras")
    )
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=1e-3)


def test_auto_mode_knows_that_accuracy_should_rise(keras):
    def build(keras):
        return network(keras, keras.optimizers.SGD(0.3), metrics=["accuracy"])

    def callbacks(_):
        return [keras.callbacks.EarlyStopping("accuracy", restore_best_weights=True)]

    accuracies = both(keras, callbacks, build)["accuracy"]
    assert accuracies[1] > accuracies[0] and len(accuracies) > 2


def test_a_users_callback_sees_and_changes_everything(keras):
    calls = {"weir": [], "keras": []}

    class Meddler(keras.callbacks.Callback):
        def __init__(self, name):
            super().__init__()
            for hook in "on_train_end", "on_test_begin", "on_test_end":
                setattr(self, hook, lambda logs, hook=hook: calls[name].append((hook, list(logs))))

        def on_train_begin(self, logs):
            self.model.set_weights([2 * weight for weight in self.model.get_weights()])

        def on_epoch_begin(self, epoch, logs):
            self.model.optimizer.learning_rate = 0.01 * (epoch + 1)
            self.model.stop_training = epoch == 3  # Keras then takes one more step.

        def on_epoch_end(self, epoch, logs):
            logs["size"] = float(np.abs(self.model.predict(X, verbose=0)).sum())
            logs["steps"] = int(self.model.optimizer.iterations.numpy())
            self.model.layers[0].bias.assign(np.full(3, 0.1, np.float32))
            for moment in self.model.optimizer.variables[2:] if epoch == 1 else ():
                moment.assign(moment.numpy() / 2)

    assert both(keras, lambda name: [Meddler(name)], epochs=9)["steps"] == [6, 12, 18, 19]
    assert calls["weir"] == calls["keras"]


def test_a_schedulers_function_sees_the_weights(keras):
    def callbacks(_):
        scheduler = keras.callbacks.LearningRateScheduler(
            lambda epoch: 0.01 + float(np.abs(scheduler.model.layers[0].bias.numpy()).max()) / 20
        )
        return [scheduler]

    both(keras, callbacks)


def test_other_settings_change_where_they_would_in_keras(keras):
    class Changer(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.optimizer.beta_1 = 0.5
            if keras.backend.backend() == "torch":
                self.model.layers[0].trainable = epoch != 1

    both(keras, lambda _: [Changer()])


def test_terminate_on_nan_stops_at_the_same_batch(keras, capsys):
    y = Y.copy()
    y[9] = np.nan
    assert len(both(keras, lambda _: [keras.callbacks.TerminateOnNaN()], y=y)["loss"]) == 1
    assert capsys.readouterr().out.count("Batch 2: Invalid loss") == 2


def test_a_backup_resumes_after_a_callback_has_raised(keras):
    def fail(epoch, logs):
        if epoch == 1:
            raise ZeroDivisionError

    def backup():
        return keras.callbacks.BackupAndRestore("backup")

    failed, resumed, reference = network(keras), network(keras), network(keras)
    failing = keras.callbacks.LambdaCallback(on_epoch_end=fail)
    with pytest.raises(ZeroDivisionError):
        weir.keras.fit(failed, X, Y, epochs=3, callbacks=[backup(), failing], **QUIET)
    reference.fit(X, Y, epochs=2, **QUIET)
    assert_close(failed.weights, reference.weights)
    assert weir.keras.fit(resumed, X, Y, epochs=3, callbacks=[backup()], **QUIET).epoch == [2]
    reference.fit(X, Y, **QUIET)
    assert_close(resumed.weights, reference.weights)


def test_optuna_prunes_a_trial(keras):
    optuna = pytest.importorskip("optuna")

    def objective(trial):
        def report(epoch, logs):
            trial.report(logs["val_loss"], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        model = network(keras, keras.optimizers.SGD([0.1, 1e-6][trial.number]))
        pruning = keras.callbacks.LambdaCallback(on_epoch_end=report)
        fit = weir.keras.fit(
            model, X, Y, epochs=3, validation_split=0.2, callbacks=[pruning], **QUIET
        )
        return fit.history["val_loss"][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]


def test_callbacks_that_act_after_each_batch_are_refused(keras):
    class Counter(keras.callbacks.Callback):
        def on_test_batch_end(self, batch, logs):
            raise AssertionError

    class Stopping(keras.callbacks.EarlyStopping):
        def on_batch_begin(self, batch, logs):
            raise AssertionError

    kinds, model = keras.callbacks, network(keras)
    callbacks = [
        Counter(),
        Stopping(),
        kinds.ModelCheckpoint("m.keras", save_freq=5),
        kinds.TensorBoard(update_freq="batch"),
    ]
    with pytest.raises(weir.UsageError) as refusal:
        weir.keras.fit(model, X, Y, validation_split=0.2, callbacks=callbacks)
    named = [line.split()[1] for line in str(refusal.value).splitlines()[1:]]
    assert named == ["Counter:", "Stopping:", "ModelCheckpoint:", "TensorBoard:"]
    weir.keras.fit(model, X, Y, callbacks=[Counter()], verbose=0)  # Keras would not call it either.
