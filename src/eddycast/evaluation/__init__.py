"""Scoring any model's ensemble against a reference, case by case."""
