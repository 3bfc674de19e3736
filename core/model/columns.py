"""The columns of a classifier's output: the predicted class, its margin, then each class's score.

A decision has the first two only.
"""

CLASS_COLUMN = 0  # the index of the class in the legend
MARGIN_COLUMN = 1  # the best score minus the second best
DECISION_COLUMN_COUNT = 2
DECISION_COLUMNS = slice(0, DECISION_COLUMN_COUNT)
SCORE_COLUMNS = slice(DECISION_COLUMN_COUNT, None)
