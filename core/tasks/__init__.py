"""One package for each feature, with its fit, run and report; and the job that they share."""
