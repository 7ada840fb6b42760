"""Small training runs with seven libraries, each configured to have one fault."""
