"""Readers, validation, labels and normalisation."""
