# One cluster, with no layers of its own.
