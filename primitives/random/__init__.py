"""Random numbers, as pure functions of a key: an array whose last axis holds two uint32 words."""
