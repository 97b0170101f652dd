"""The primitives, in families. All the rules of a primitive stand together."""
