"""All that depends on the machine or on the backend, as plain values that the planners take."""
