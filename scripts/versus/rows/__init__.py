"""One module of comparisons a subject, each beside the C++ that it calls."""
