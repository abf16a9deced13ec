"""The flags and arguments that several commands share. Every flag has a HEADEND_* variable."""
