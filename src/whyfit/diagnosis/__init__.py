"""The pipeline that runs the checks, the resolver of their statuses, and each kind of diagnosis."""
