"""Active learning: selecting the pixels to label next."""
