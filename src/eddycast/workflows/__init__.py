"""Whole jobs, from files or datasets to files or datasets. Each command calls one."""
