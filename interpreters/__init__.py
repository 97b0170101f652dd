"""One module for each meaning that a primitive can have. None knows a particular primitive."""
