"""Using a policy: loading its weights, scoring it, exporting it and filming it."""
