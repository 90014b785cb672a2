"""The crack types that the classifier assigns."""

# The order is fixed: it defines the integer type codes and seeds the simulator's patterns.
CRACK_TYPES = ("transverse", "longitudinal", "block", "alligator")
