"""Each reader reports what some fields of a change mean, and marks those fields as explained."""
