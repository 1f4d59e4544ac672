"""The maps between physical units and the values that a network works on."""
