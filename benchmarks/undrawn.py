"""Novelty detection: the proportion of a class with low confidence when training omits it."""

from __future__ import annotations

import argparse
import logging

import numpy as np

from bandfold import core

from .accuracy import read_labels, sample_training_labels
from .timing import print_header, print_row

_CONFIDENCE_THRESHOLD = 0.1  # a pixel below it counts as flagged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("labels")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    labels = read_labels(arguments.labels)
    training = sample_training_labels("patches", labels, arguments.seed)
    print_header("Omitted class", "Flagged", "Other classes flagged")
    for omitted_class in np.unique(labels[labels > 0]):
        other_training = np.where(training == omitted_class, 0, training)
        result = core.reduce_and_classify(arguments.scene, training=other_training)
        flagged_mask = result["confidence"] < _CONFIDENCE_THRESHOLD
        detection_rate = np.mean(flagged_mask[labels == omitted_class])
        false_alarm_rate = np.mean(flagged_mask[(labels > 0) & (labels != omitted_class)])
        print_row(omitted_class, f"{detection_rate:.1%}", f"{false_alarm_rate:.1%}")


if __name__ == "__main__":
    main()
