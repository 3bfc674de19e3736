"""Classifiers. A fitted step outputs the class index, its margin and then each class's score."""
