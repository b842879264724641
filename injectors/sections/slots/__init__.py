"""`slots`: named values, and the instances of a flow that each have their own."""
