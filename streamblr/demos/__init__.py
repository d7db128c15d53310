"""The demonstrations that `streamblr demo` plays."""
