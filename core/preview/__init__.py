"""The panel's back end: a classification preview that is refitted whenever the labels change."""
