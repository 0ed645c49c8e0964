"""Classify sounds: an MPS against four strings, by number of parameters.

    python examples/gtn_sound.py                # synthetic clips
    python examples/gtn_sound.py --data mfcc.npz

The file holds mfcc (clips x frames x coefficients), labels and fold. Each fold
is left out in turn. The baseline is logistic regression on each clip's mean and
spread over time. Strings on whole clips trail it, and strings on short windows,
with inputs that show how the frames move, beat it.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from quimb_att.gtn import SBSClassifier


def synthetic_clips(clips=400, frames=24):
    """Two noisy bands that swell in turn. The class is their tempo and order."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=clips)
    tempo = np.array([0.4, -0.4, 0.9, -0.9])[labels, None]
    phase = tempo * np.arange(frames) + rng.uniform(0, 2 * np.pi, (clips, 1))
    bands = np.stack([np.cos(phase), np.sin(phase)], axis=2)
    return bands + rng.normal(0, 0.5, bands.shape), labels, np.arange(clips) % 2


def mean_and_spread(clips):
    return np.hstack([clips.mean(axis=1), clips.std(axis=1)])


def with_motion(clips):
    """Each frame, how far it lies from its clip's mean, and how far it has moved."""
    apart = clips - clips.mean(axis=1, keepdims=True)
    moved = np.diff(clips, axis=1, prepend=clips[:, :1])
    return np.concatenate([clips, abs(apart) ** 0.5, abs(moved) ** 0.5], axis=2)


class WindowClassifier(ClassifierMixin, BaseEstimator):
    """Small strings learn every short window of a clip, and then all windows vote."""

    def __init__(self, width=16):
        self.width = width

    def windows(self, clips):
        found = sliding_window_view(with_motion(clips), self.width, axis=1)
        found = found[:, :: self.width // 2].swapaxes(2, 3)
        return found.reshape(-1, *found.shape[2:])

    def fit(self, clips, labels):
        windows = self.windows(clips)
        self.strings_ = SBSClassifier(
            2,
            strings=4,
            share="sites",
            sequences=True,
            epochs=max(4, 40_000 // len(windows)),
            validation_fraction=0,  # A held-out window would overlap a training one.
            random_state=0,
        ).fit(windows, labels.repeat(len(windows) // len(clips)))
        self.classes_, self.model_ = self.strings_.classes_, self.strings_.model_
        return self

    def predict(self, clips):
        logs = self.strings_.predict_log_proba(self.windows(clips))
        votes = logs.reshape(len(clips), -1, len(self.classes_)).sum(axis=1)
        return self.classes_[votes.argmax(axis=1)]


def evaluate(name, estimator, clips, labels, folds):
    """Mean training and test accuracy in percent, and one fitted estimator."""
    start = time.process_time()
    found = cross_validate(
        estimator,
        clips,
        labels,
        groups=folds,
        cv=LeaveOneGroupOut(),
        return_train_score=True,
        return_estimator=True,
    )
    train, test = 100 * found["train_score"], 100 * found["test_score"]
    model = getattr(found["estimator"][0], "model_", None)
    size = model.n_params if model else found["estimator"][0][-1].coef_.size
    print(
        f"{name}: {size} parameters, train {train.mean():.1f}%, test "
        f"{test.mean():.1f}% {test.round(1)}, {time.process_time() - start:.0f} CPU s",
        flush=True,
    )
    return size, train.mean(), test.mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path)
    parser.add_argument("--bonds", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--figure", type=Path, default="gtn_sound.png")
    args = parser.parse_args()

    if args.data:
        with np.load(args.data) as file:
            data = file["mfcc"].astype("float32"), file["labels"], file["fold"]
    else:
        data = synthetic_clips()
    baseline = make_pipeline(
        FunctionTransformer(mean_and_spread),
        StandardScaler(),
        LogisticRegression(max_iter=2000),
    )
    *_, reference = evaluate("Logistic regression", baseline, *data)
    moving = make_pipeline(FunctionTransformer(with_motion), *baseline)
    evaluate("Logistic regression, with motion", moving, *data)
    size, _, windowed = evaluate("Four strings on windows", WindowClassifier(), *data)

    figure, axes = plt.subplots(
        1, 2, figsize=(9, 3.6), layout="constrained", sharey=True
    )
    sharing = {None: "A tensor for each frame", "sites": "Tensors shared over time"}
    for ax, (share, title) in zip(axes, sharing.items(), strict=True):
        for name, strings, colour in [("MPS", 1, "C0"), ("Four strings", 4, "C1")]:
            points = []
            for bond in args.bonds:
                classifier = SBSClassifier(
                    bond,
                    strings=strings,
                    share=share,
                    sequences=True,
                    epochs=args.epochs,
                    random_state=0,
                )
                label = f"{name}, bond {bond}, share={share}"
                points.append(evaluate(label, classifier, *data))
            sizes, train, test = np.transpose(points)
            ax.plot(sizes, test, "o-", color=colour, label=f"{name}, test")
            ax.plot(sizes, train, ".--", color=colour, label=f"{name}, training")
        ax.axhline(reference, color="grey", label="Logistic regression, test")
        ax.plot(size, windowed, "*", color="C2", ms=12, label="On windows, test")
        ax.set(title=title, xscale="log", xlabel="Parameters")
    axes[0].set_ylabel("Accuracy (%)")
    figure.legend(handles=ax.lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(args.figure, dpi=80)


if __name__ == "__main__":
    main()
