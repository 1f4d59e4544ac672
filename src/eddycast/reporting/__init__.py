"""Figures and the HTML page. They draw what evaluation computed, and compute nothing."""
