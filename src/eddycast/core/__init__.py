"""Descriptions, options and errors that every layer shares. Nothing here imports torch."""
