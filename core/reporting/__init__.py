"""What reports share: the page template, plots and CSV tables."""
