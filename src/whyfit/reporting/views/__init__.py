"""One module per result kind, whose `build_page(result, full)` lays it out as blocks, and shared parts."""
