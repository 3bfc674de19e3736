"""The fitting code that tasks share: the fit context, sampling and preprocessing."""
